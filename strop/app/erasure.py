"""Erases what a customer's runs said."""

from datetime import datetime
from typing import TYPE_CHECKING, Self

from pydantic import Field, model_validator

from strop.app.core import Action, Outcome, Result, Session, action
from strop.formats import counted, first_few
from strop_schemas.errors import StropError
from strop_schemas.fields import Name, Text

if TYPE_CHECKING:
    from strop_streams.deletion.selection import Plan, Selection


class EraseRuns(Action):
    context: Text | None = Field(None, description="KEY=VALUE: the runs with that in their context.")
    run_id: Text | None = None
    sticky_key: Name | None = None
    agent: Name | None = Field(None, description="Only this agent's runs; alone, all of them.")
    dry_run: bool = Field(False, description="Only say what would be erased.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = [it for it in (self.context, self.run_id, self.sticky_key) if it]
        if len(given) > 1 or not (given or self.agent):
            raise ValueError("give one of a context value, a run and a sticky key, or an agent alone")
        if self.context and not all(map(str.strip, self.context.partition("="))):
            raise ValueError("give the context as KEY=VALUE")
        return self

    def selection(self) -> "Selection":
        from strop_streams.deletion.selection import Selection

        if self.context:
            key, _, value = map(str.strip, self.context.partition("="))
            return Selection("context", value, key, self.agent)
        if value := self.run_id or self.sticky_key or "":
            return Selection("run" if self.run_id else "key", value, agent=self.agent)
        return Selection("agent", agent=self.agent)


class ErasedRuns(Result):
    agent: str
    runs: int = Field(description="0 if the agent only mentions the value.")


class Erased(Outcome):
    agents: list[ErasedRuns] = Field(default_factory=list)
    rejected: int = Field(0, description="Rejected events that hold the value.")
    similar: dict[str, int] = Field(
        default_factory=dict, description="Runs that stay, by a KEY=VALUE that differs only in case or in its key."
    )
    gone_by: datetime | None = Field(None, description="On Kafka: when the brokers will have deleted the old records.")


@action()
def erase_runs(session: Session, request: EraseRuns) -> Erased:
    """Removes what some runs said from the whole store, for good. Counts, decisions and strategies stand."""
    from strop.app.traces import forget
    from strop_streams.deletion.erasure import Stamp, erase_from_log, erase_from_tables, record_erasures

    store, selection = session.store, request.selection()
    if not request.agent:
        session.caller.require_every_agent("an erasure that names no agent")
    if request.note and selection.is_in(request.note):
        raise StropError("the note is kept for ever, so it must not hold the erased value")
    if request.dry_run:
        return _outcome(session, _plan(session, selection), changed=False)
    with store.maintenance():
        plan = _plan(session, selection)
        forget(store.settings.home / "otlp.sqlite", selection.is_in_bytes, plan.trace_ids)
        gone_by = erase_from_log(store, plan, Stamp(session.caller.name or "anonymous", request.note))
        erase_from_tables(store)
        decisions = [it for it in record_erasures(store) if session.caller.covers(it.agent)]
    outcome = _outcome(session, plan, changed=bool(decisions or plan.rejected))
    return outcome.model_copy(update={"decisions": decisions, "gone_by": gone_by})


def _plan(session: Session, selection: "Selection") -> "Plan":
    from strop_streams.deletion.selection import Plan

    end = session.store.log.ends()
    session.store.learn()
    return Plan(session.store.log, selection, end)


def _outcome(session: Session, plan: "Plan", changed: bool) -> Erased:
    if keeping := sorted(plan.keeping_value):
        session.notify(
            f"the value stays in the statistics and decisions of {counted(len(keeping), 'agent')} "
            f"({first_few(keeping)}), since other runs, a strategy or Strop itself use it as a name; "
            "so it also stays where their other runs' errors quote it"
        )
    agents = [ErasedRuns(agent=agent, runs=len(own.run_ids)) for agent, own in sorted(plan.agents.items())]
    similar = dict(plan.similar.most_common())
    return Erased(agents=agents, rejected=sum(plan.rejected.values()), similar=similar, changed=changed)
