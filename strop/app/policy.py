"""Each agent's thresholds and switches."""

from typing import Any

from pydantic import Field, Json

from strop.app.agents import OfAgent
from strop.app.core import Action, Filter, Listing, Outcome, Page, Result, Session, action, paged, question, the_agent
from strop_schemas.errors import NotFound, StropError
from strop_schemas.fields import Name
from strop_schemas.policy import DEFAULT_POLICY
from strop_schemas.policy.profiles import expand_profile
from strop_schemas.policy.ranges import checked_settings


class AgentPolicy(Result):
    agent: str | None = Field(description="Null for what a new agent starts with, while there is none.")
    policy: dict[str, Any] | Json[dict[str, Any]]

    @property
    def departures(self) -> dict[str, Any]:
        """The default of each setting that is not at it."""
        defaults = DEFAULT_POLICY.model_dump(mode="json")
        return {name: defaults.get(name) for name, value in self.policy.items() if value != defaults.get(name)}


@question()
def list_policies(session: Session, request: Listing) -> Page[AgentPolicy]:
    """Every agent's policy in force."""
    return paged(session, AgentPolicy, "SELECT * FROM policies", Filter(request).search("agent"), "agent")


@question()
def get_policy(session: Session, request: OfAgent) -> AgentPolicy:
    """One agent's policy in force."""
    page = list_policies.function(session, Listing(agent=request.agent, limit=1))
    if page.total > 1:
        the_agent(session, None)
    return page.items[0] if page.items else AgentPolicy(agent=None, policy=DEFAULT_POLICY.model_dump(mode="json"))


class SetPolicy(Action):
    agent: Name | None = None
    all_agents: bool = Field(False, description="Every agent that the store knows now.")
    settings: dict[str, Any] = Field(description="By name. `profile` stands for its settings, and the others win.")


class PolicyOutcome(Outcome):
    agents: int = Field(0, description="How many agents it was set for, changed or not.")
    is_new_agent: bool = False


def checked(settings: dict[str, Any]) -> dict[str, Any]:
    """With a profile replaced by its settings, and each value of its own type."""
    if not settings:
        raise StropError("give a setting, a profile or a file: see `strop policy set --help`")
    try:
        return checked_settings(expand_profile(settings))
    except ValueError as error:
        raise StropError(str(error)) from None


@action(new_agents=True)
def set_policy(session: Session, request: SetPolicy) -> PolicyOutcome:
    """Change some settings. All the others stay as they are."""
    settings = checked(request.settings)
    if request.all_agents and request.agent:
        raise StropError("give --agent or --all, not both")
    only = "" if request.all_agents else the_agent(session, request.agent)
    sql = "SELECT agent FROM policies WHERE {agent:String} IN ('', agent) ORDER BY agent"
    known = [row["agent"] for row in session.query(sql, agent=only)]
    if not (agents := [only] if only else known):
        raise NotFound("the store has no agents yet: name one with --agent")
    outcome = session.submit(request, *({"type": "policy_set", "agent": name} | settings for name in agents))
    return PolicyOutcome(**dict(outcome), agents=len(agents), is_new_agent=not known)
