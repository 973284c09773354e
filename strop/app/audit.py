"""Questions that are answered by folding the log again, and the export."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from pydantic import Field

from strop.app.core import Request, Result, Session, question
from strop.formats import Row, quoted
from strop_schemas.audit import MOMENTS, Change, PolicyEffect, State, Verification
from strop_schemas.errors import NotFound, StropError, Unreachable
from strop_schemas.fields import Name

if TYPE_CHECKING:
    from strop_streams.audit.moments import Moment
    from strop_streams.audit.replay import Audit
    from strop_streams.store import Store

Item = TypeVar("Item")


class Replayed(Result, Generic[Item]):
    items: list[Item]
    damage: str | None = Field(description="If set, the answer rests on a history that is damaged in this way.")


class ReplayRequest(Request):
    """Each can also be put to an export, with `answer`."""

    agent: Name | None = None
    until: Name = Field("now", description=f"Stop at one of: {MOMENTS}.")

    def _prepared(self, audit: "Audit") -> tuple["Audit", "Moment"]:
        moment = _moment(self.until, audit)
        if not self.agent:
            return audit.only(moment.decision.agent) if moment.decision else audit, moment
        history, agent = audit.history, self.agent
        # Or a misspelt name would get an answer such as "Nothing changed".
        is_known = agent in history.decisions.last_seq or agent in history.checkpoints
        if not (
            is_known
            or any(it.agent == agent for batch, _ in history.batches() for it in batch.events)
            or history.damage
        ):
            raise NotFound(f"no agent is named {quoted(agent)}")
        return audit.only(agent), moment.for_agent(agent)


class VerifyLog(ReplayRequest):
    def answer(self, audit: "Audit") -> Verification:
        return self.with_places(audit)[0]

    def with_places(self, audit: "Audit") -> tuple[Verification, dict[str, int]]:
        from strop_streams.audit.parallel import verify_in_parallel

        return verify_in_parallel(*self._prepared(audit))


class ReplayStates(ReplayRequest):
    def answer(self, audit: "Audit") -> Replayed[State]:
        from strop_streams.audit.states import states

        own, moment = self._prepared(audit)
        return _replayed(own, partial(states, until=moment))


class DiffStates(ReplayRequest):
    since: Name = Field(description=f"Start from one of: {MOMENTS}.")

    def answer(self, audit: "Audit") -> Replayed[Change]:
        from strop_streams.audit.states import changes

        start, end = _moment(self.since, audit), _moment(self.until, audit)
        own = self._prepared(audit)[0] if self.agent else audit
        return _replayed(own, partial(changes, start=start, end=end, agent=self.agent))


class TryPolicy(ReplayRequest):
    settings: dict[str, Any] = Field(description="They hold from each agent's first event, whatever the log says.")

    def answer(self, audit: "Audit") -> Replayed[PolicyEffect]:
        from strop_schemas.policy.profiles import expand_profile
        from strop_schemas.policy.ranges import checked_settings
        from strop_streams.audit.what_if import what_if

        try:
            settings = checked_settings(expand_profile(self.settings))
        except ValueError as error:
            raise StropError(str(error)) from None
        own, moment = self._prepared(audit)
        return _replayed(own, partial(what_if, settings=settings, until=moment))


@question(reads_log=True)
def verify_log(session: Session, request: VerifyLog) -> Verification:
    """Folds the log again, and compares the result with the recorded decisions and the tables."""
    from strop_streams.audit.history import StoredHistory
    from strop_streams.audit.tables import compare_tables

    audit = _audit_of(session)
    verdict, places = request.with_places(audit)
    if verdict.verified and request.until == "now" and isinstance(audit.history, StoredHistory):
        covers = audit.only(request.agent).covers if request.agent else audit.covers
        try:
            findings = compare_tables(session.store, audit.history, places, covers)
        except Unreachable as error:
            session.notify(f"the tables were not checked: {error}")
            return verdict
        if findings is None:
            session.notify("the tables were not checked, since they are being made again")
        verdict.findings += findings or []
        verdict.verified, verdict.tables_checked = not findings, findings is not None
    return verdict


@question(reads_log=True)
def replay_states(session: Session, request: ReplayStates) -> Replayed[State]:
    """What was in force for each agent at a moment: strategies, lessons, quarantines and policy."""
    return request.answer(_audit_of(session))


@question(reads_log=True)
def diff_states(session: Session, request: DiffStates) -> Replayed[Change]:
    """What changed in strategies, lessons, quarantines and policy between two moments."""
    return request.answer(_audit_of(session))


@question(reads_log=True)
def try_policy(session: Session, request: TryPolicy) -> Replayed[PolicyEffect]:
    """What another policy would have decided on the same events. Changes nothing."""
    return request.answer(_audit_of(session))


class ExportLog(Request):
    agent: Name | None = Field(None, description="Only this agent's events and decisions.")


@question(reads_log=True)
def export_log(session: Session, request: ExportLog) -> Iterator[bytes]:
    """The decisions, checkpoints and events as JSON Lines, which `strop ingest --operator` reads back."""
    from strop_streams.export import export_lines

    covers: Callable[[str], bool] | None = session.caller.covers if session.caller.agents is not None else None
    return export_lines(session.store.log, request.agent.__eq__ if request.agent else covers)


def _audit_of(session: Session) -> "Audit":
    from strop_streams.audit.history import StoredHistory
    from strop_streams.audit.replay import Audit, every_agent

    settings, covers = session.store.settings, every_agent if session.caller.agents is None else session.caller.covers
    return Audit(StoredHistory(session.store.log), settings.state_memory_mb, covers, source=settings)


def _moment(text: str, audit: "Audit") -> "Moment":
    from strop_streams.audit.moments import parse_moment

    return parse_moment(text, audit.history, audit.covers)


def _replayed(audit: "Audit", items: Callable[["Audit"], Iterator[Item]]) -> Replayed[Item]:
    from strop_streams.audit.parallel import by_agent_in_parallel

    found, history = by_agent_in_parallel(audit, items), audit.history
    damage = (it.text for it in history.damage if it.agent is None or audit.covers(it.agent))
    return Replayed.model_construct(items=found, damage=next(damage, history.miscount))


def rebuild_tables(store: "Store", on_progress: Callable[[int], None]) -> Row:
    """Returns how many `runs` and `decisions` they then hold. No operation, since it needs the store's own machine."""
    store.rebuild(on_progress)
    return store.query("SELECT (SELECT count() FROM runs) AS runs, (SELECT count() FROM decisions) AS decisions")[0]
