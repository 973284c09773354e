"""What keeps failing, what it costs, and where it occurs."""

from datetime import datetime
from functools import partial
from typing import Literal

from pydantic import Field

from strop.app.core import Filter, Listing, Page, Request, Result, Session, paged, question, the_only, together
from strop.app.totals import in_blocks_with, totals
from strop.app.traces import trace_url
from strop.formats import Row, counted, quoted
from strop_schemas.fields import Name
from strop_schemas.policy.patterns import Cause

_ONE = "agent = {agent:String} AND pattern_id = {pattern:String}"
_ITS_DECISIONS = """
    SELECT decision_id, kind, run_id, summary, count() OVER () AS total FROM decisions
    WHERE agent = {agent:String} AND subject = {pattern:String} ORDER BY seq DESC LIMIT 20
"""
_LATEST_RUN = f"""
    WITH (SELECT max(last_place) FROM report_pattern WHERE agent = {{agent:String}} AND key = {{pattern:String}}) AS at
    SELECT run_id, task, error, trace_id FROM run_rows
    WHERE agent = {{agent:String}} AND place = at AND {in_blocks_with("at BETWEEN first_place AND last_place")}
"""
_CAUSES = f"""
    SELECT cause, sum(runs) AS count FROM {totals("stretch")} WHERE {_ONE} AND passes = 0
    GROUP BY cause ORDER BY count DESC, cause
"""
_OVER_REPRESENTED = f"""
    SELECT * EXCEPT (agent, pattern_id), count() OVER (PARTITION BY dimension) AS `values`
    FROM pattern_concentrations WHERE {_ONE} ORDER BY dimension, evidence DESC, value LIMIT 20 BY dimension
"""
_EFFECTS = f"""
    SELECT * EXCEPT (agent, pattern_id, template, category) FROM pattern_effects
    WHERE {_ONE} AND effect != 'unclear' ORDER BY experiment, strategy
"""


class Pattern(Result):
    """Of failed runs, or with a `tool`, of failed steps inside runs."""

    agent: str
    pattern_id: str
    template: str
    category: str
    cause: str
    mitigation: str
    count: int
    confidence: float
    reported: bool = Field(description="It has met the policy's count and confidence.")
    trend: str
    rate: float | None = Field(description="Its share of recent runs.")
    runs_since: int
    first_seen: datetime | None
    last_seen: datetime | None
    examples: list[str]
    example_run_ids: list[str]
    tool: str | None
    cost_usd: float | None = Field(description="What its failed runs cost, or its failed steps are shown to add.")
    duration_ms: float | None = Field(description="The same in time.")
    tokens: int | None = Field(description="The same in tokens.")
    success_change: float | None = Field(description="For a step: the success rate of runs with it, less the others'.")
    success_margin: float | None = Field(description="Half the width of that change's 95% interval.")
    cost_usd_change: float | None
    cost_usd_margin: float | None
    duration_ms_change: float | None
    duration_ms_margin: float | None


class ListPatterns(Listing):
    category: Name | None = None
    cause: Cause | None = None
    trend: Literal["new", "rising", "steady", "falling", "stopped"] | None = None
    in_steps: bool | None = Field(None, description="True for patterns of failed steps, false for those of runs.")
    everything: bool = Field(False, description="Also those below the policy's thresholds.")


@question()
def list_patterns(session: Session, request: ListPatterns) -> Page[Pattern]:
    """What keeps failing, the most frequent first. For the costliest, order by -cost_usd, -duration_ms or -tokens."""
    where = Filter(request).equal("cause", "trend")
    where.search("template", "pattern_id", "category", "replaceAll(category, '_', ' ')", "replaceAll(cause, '_', ' ')")
    if request.category:
        where.add("category IN ({category:String}, replaceAll({category:String}, ' ', '_'))", category=request.category)
    if request.in_steps is not None:
        where.add(f"tool IS {'NOT' if request.in_steps else ''} NULL")
    if not request.everything:
        sql = f"SELECT count() AS n FROM patterns WHERE {where} AND count > 0 AND NOT reported"
        if below := session.query(sql, **where.parameters)[0]["n"]:
            session.notify(f"Left out: {counted(below, 'pattern')} below the policy's thresholds.")
    where.add("count > 0" if request.everything else "reported")
    return paged(session, Pattern, "SELECT * FROM patterns", where, "count DESC, agent, pattern_id")


class UnexplainedFailures(Result):
    agent: str
    count: int
    cost_usd: float | None
    duration_ms: float | None
    tokens: int | None


@question()
def list_unexplained_failures(session: Session, request: Listing) -> Page[UnexplainedFailures]:
    """Each agent's failures that have no error text, and so no pattern."""
    where = Filter(request).search("agent")
    return paged(session, UnexplainedFailures, "SELECT * FROM unexplained_failures", where, "count DESC, agent")


class CauseCount(Result):
    cause: str | None
    count: int


class Concentration(Result):
    dimension: str
    value: str
    count: int
    runs: int
    rate: float
    rate_elsewhere: float
    evidence: float
    values: int = Field(description="How many values of this dimension it is over-represented in, listed or not.")


class Effect(Result):
    experiment: str
    strategy: str
    baseline: str
    effect: str
    confidence: float
    count: int
    runs: int
    rate: float | None
    baseline_count: int
    baseline_runs: int
    baseline_rate: float | None


class PatternDecision(Result):
    decision_id: str
    kind: str
    run_id: str | None
    summary: str


class LatestRun(Result):
    run_id: str
    task: str | None
    error: str | None
    trace_id: str | None
    trace_url: str | None = None


class PatternDetail(Pattern):
    causes: list[CauseCount] = Field(description="Its runs' root causes, as judged on arrival or by marks.")
    over_represented: list[Concentration]
    effects: list[Effect] = Field(description="The strategies that are shown to remove or bring it.")
    decisions: list[PatternDecision] = Field(description="The newest first.")
    decision_count: int
    latest_run: LatestRun | None


class GetPattern(Request):
    pattern_id: Name = Field(description="Its start will do, or the id of a pattern that was merged into it.")
    agent: Name | None = None
    brief: bool = Field(False, description="Leave `causes` and `effects` empty, which halves the time.")


@question(reads_runs=True)
def get_pattern(session: Session, request: GetPattern) -> PatternDetail:
    """One pattern, with where it is over-represented, which strategies change it, its decisions and its latest run."""
    pattern = _find(session, request)
    which = {"agent": pattern["agent"], "pattern": pattern["key"]}
    queries = {"row": f"SELECT * FROM patterns WHERE {_ONE}", "decisions": _ITS_DECISIONS, "latest_run": _LATEST_RUN}
    of_runs = {"causes": _CAUSES, "over_represented": _OVER_REPRESENTED, "effects": _EFFECTS}
    # Those read the runs' own pattern, which a failed step does not give them.
    if not pattern["tool"]:
        queries |= {"over_represented": _OVER_REPRESENTED} if request.brief else of_runs
    found = together(**{name: partial(session.query, sql, **which) for name, sql in queries.items()})
    row = the_only(found.pop("row"), f"pattern {pattern['key']} has just been merged or dropped", "", str)
    found["decision_count"] = max((row.pop("total") for row in found["decisions"]), default=0)
    found["latest_run"] = next((it | {"trace_url": trace_url(it["trace_id"])} for it in found["latest_run"]), None)
    return PatternDetail.model_validate(row | {name: [] for name in of_runs} | found)


def _find(session: Session, request: GetPattern) -> Row:
    sql = """
        SELECT agent, key, tool FROM report_pattern
        WHERE {agent:String} IN ('', agent) AND (
            startsWith(key, {id:String})
            OR (agent, key) IN (SELECT agent, `into` FROM report_pattern_merge WHERE key = {id:String})
        )
        ORDER BY agent, key LIMIT 6
    """
    return the_only(
        session.query(sql, id=request.pattern_id, agent=request.agent or ""),
        f"no pattern has the id {quoted(request.pattern_id)}",
        "give more of the id, or name its agent",
        lambda it: f"{it['key']} of {it['agent']}",
    )
