"""Runs, and the events that were rejected."""

from datetime import datetime
from typing import Any

from pydantic import Field

from strop.app.core import Filter, Page, Request, Result, Session, TimedListing, paged, question, the_only
from strop.app.core.paging import as_page, rows_of_page
from strop.app.traces import trace_url
from strop.formats import quoted
from strop_schemas.fields import Name, Text

_NEWEST_FIRST = "time DESC, log_offset DESC, log_partition"
_AT = "log_partition IN {partitions:Array(UInt16)} AND log_offset IN {offsets:Array(UInt64)}"
_IN_FULL = f"SELECT * FROM runs WHERE {_AT} AND run_key IN (SELECT run_key FROM run_rows WHERE {_AT})"
# A ClickHouse server limits the length of a parameter.
_POSITIONS_A_QUERY = 2_000
_REJECTED_CHARS = 4_000


class _RunRow(Result):
    agent: str
    run_id: str
    time: datetime = Field(description="Its timestamp, or else when it was logged.")
    task: str | None
    success: bool = Field(description="After any mark.")
    reported_success: bool
    mark: str | None
    score: float | None
    scores: dict[str, float]
    duration_ms: float | None
    cost_usd: float | None
    cost_estimated: bool
    tokens: int | None
    error: str | None
    failed_steps: list[dict[str, Any]]
    pattern_id: str | None
    cause: str | None
    revision: str | None
    source: str | None
    trace_id: str | None
    context: dict[str, str]
    slot: str
    strategy: str | None
    experiment: str | None
    weights: dict[str, float]
    lessons: list[str]
    place: int = Field(description="How many of the agent's events had been accepted.")


class StoredRun(_RunRow):
    """A row of the `runs` view: the run with its latest mark, score and pattern."""

    trace_url: str | None = Field(description="The run in the team's tracing tool.")


class ListRuns(TimedListing):
    success: bool | None = None
    run_id: Text | None = None
    task: Text | None = None
    slot: Name | None = None
    experiment: Name | None = Field(None, description="In any slot.")
    strategy: Name | None = Field(None, description="In any slot; with `experiment`, in that one's.")
    revision: Name | None = None
    source: Name | None = None
    pattern_id: Name | None = None
    cause: Name | None = None
    trace_id: Name | None = None
    failed_tool: Text | None = Field(None, description="Only runs in which a step with this tool failed.")
    first_place: int | None = Field(None, ge=0, le=2**63 - 1, description="With `agent`: from this place on.")
    last_place: int | None = Field(None, ge=0, le=2**63 - 1)


@question(reads_runs=True)
def list_runs(session: Session, request: ListRuns) -> Page[StoredRun]:
    """Runs, newest first. `search` looks in the error, the task and the id."""
    where = Filter(request).between("time").search("error", "task", "run_id")
    where.equal("success", "run_id", "task", "revision", "source", "pattern_id", "cause", "trace_id")
    if drawn := {name: it for name in ("slot", "experiment", "strategy") if (it := getattr(request, name))}:
        own, other = (" AND ".join(f"{it}{name} = {{{name}:String}}" for name in drawn) for it in ("", "other."))
        where.add(f"({own}) OR arrayExists(other -> ifNull({other}, false), other_slots)", **drawn)
    if request.failed_tool:
        where.add("arrayExists(step -> step.tool = {tool:String}, failed_steps)", tool=request.failed_tool)
    if request.first_place is not None:
        where.add("place >= {first:UInt64}", first=request.first_place)
    if request.last_place is not None:
        where.add("place <= {last:UInt64}", last=request.last_place)
    # The page's runs are found on few columns, and then read in full by the table's key.
    found, total = rows_of_page(session, _RunRow, "SELECT log_partition, log_offset FROM runs", where, _NEWEST_FIRST)
    positions = [(row["log_partition"], row["log_offset"]) for row in found]
    rows = {}
    for start in range(0, len(positions), _POSITIONS_A_QUERY):
        partitions, offsets = zip(*positions[start : start + _POSITIONS_A_QUERY], strict=True)
        for row in session.query(_IN_FULL, partitions=list(set(partitions)), offsets=list(offsets)):
            rows[row["log_partition"], row["log_offset"]] = row
    runs = [StoredRun(**row, trace_url=trace_url(row["trace_id"])) for row in map(rows.get, positions) if row]
    return as_page(runs, total, request)


class GetRun(Request):
    run_id: Text
    agent: Name | None = Field(None, description="Needed if several agents have a run with this id.")


@question(reads_runs=True)
def get_run(session: Session, request: GetRun) -> StoredRun:
    """One run, however old."""
    found = list_runs.function(session, ListRuns(agent=request.agent, run_id=request.run_id, limit=6)).items
    owner = f"agent {request.agent} has no run with" if request.agent else "no run has"
    name = quoted(request.run_id)
    return the_only(
        found, f"{owner} the id {name}", f"several agents have a run {name}; name one with --agent", lambda it: it.agent
    )


class RejectedEvent(Result):
    agent: str
    time: datetime
    origin: str
    cause: str
    problem: str = Field(description="The cause without the values that it quotes.")
    raw: str = Field(description=f"The event as it came, redacted; its first {_REJECTED_CHARS:,} characters.")
    is_cut: bool


class ListRejected(TimedListing):
    cause: Text | None = None
    problem: Text | None = None


@question(new_agents=True)
def list_rejected(session: Session, request: ListRejected) -> Page[RejectedEvent]:
    """Events that were not accepted, newest first, each with the cause."""
    where = Filter(request).between("time").equal("cause", "problem").search("cause", "origin", "r.raw")
    select = f"""
        SELECT agent, time, origin, cause, problem, leftUTF8(r.raw, {_REJECTED_CHARS}) AS raw,
            toBool(lengthUTF8(r.raw) > {_REJECTED_CHARS}) AS is_cut
        FROM rejected_events AS r
    """
    return paged(session, RejectedEvent, select, where, _NEWEST_FIRST)
