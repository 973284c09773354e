"""What `strop status` shows. It comes from the learners' reports, so its cost does not grow with the runs."""

from typing import TYPE_CHECKING

from strop.formats import Row, counted
from strop_schemas.shell import command_line

if TYPE_CHECKING:
    from strop_streams.store import Store


# Lessons share a priority with proposals, and patterns with holds.
ATTENTION_ORDER = "priority, kind IN ('lesson', 'pattern'), count DESC, agent, subject"

_MOST_ROWS = 50

_FLEET = """
SELECT
    count() AS agents, sum(runs) AS runs, sum(cycles_completed) AS cycles_completed,
    sum(cycles_failed) AS cycles_failed, max(last_cycle_at) AS last_cycle_at, min(next_cycle_at) AS next_cycle_at
FROM agents WHERE {mine}
"""
_LISTS = {
    "agents": "SELECT * FROM agents WHERE {mine} ORDER BY runs DESC, agent",
    "experiments": """
        SELECT agent, experiment, slot, status, baseline, leader, confidence, runs
        FROM experiments WHERE {mine} AND result IS NULL ORDER BY confidence DESC, agent, experiment""",
    "patterns": """
        SELECT agent, pattern_id, count, category, template, reported
        FROM patterns WHERE {mine} AND count > 0 ORDER BY count DESC, agent, pattern_id""",
    "opportunities": """
        SELECT * FROM opportunities WHERE {mine}
        ORDER BY context_key != '', gain DESC, agent, slot, context_key, context_value""",
    "attention": "SELECT * FROM attention WHERE {mine} ORDER BY " + ATTENTION_ORDER,
}
_SLOTS = """
SELECT agent, slot, strategy, experiment, [] AS in_use FROM strategies WHERE agent IN {agents:Array(String)}
UNION ALL
SELECT agent, slot, NULL, NULL, in_use FROM strategies_in_use WHERE agent IN {agents:Array(String)}
"""
_RANKINGS = """
SELECT * EXCEPT (context_key, context_value) FROM rankings WHERE agent IN {agents:Array(String)} AND context_key = ''
ORDER BY indexOf({agents:Array(String)}, agent), slot != 'default', slot, rank, runs DESC, strategy
"""


def read_status(store: "Store", agent: str | None) -> Row:
    """Each list holds its first rows, and `totals` says how long it is in full."""
    mine, named = ("agent = {agent:String}", {"agent": agent}) if agent else ("true", {})
    (status,) = store.query(_FLEET.format(mine=mine), **named)
    status["totals"] = {}
    with store.database() as database:
        for name, query in _LISTS.items():
            sql = f"{query.format(mine=mine)} LIMIT {_MOST_ROWS}"
            status[name], status["totals"][name] = database.query_with_total(sql, **named)
    for item in status["attention"]:
        item["text"], item["command"] = explain_attention(item)
    names = [row["agent"] for row in status["agents"]]
    _add_slots(status["agents"], store.query(_SLOTS, agents=names))
    # The ranking behind the first opportunity, or else that of the busiest agent that has a choice of strategies.
    rankings: dict[tuple[str, str], list[Row]] = {(it["agent"], it["slot"]): [] for it in status["opportunities"][:1]}
    for row in store.query(_RANKINGS, agents=[key[0] for key in rankings] or names):
        rankings.setdefault((row["agent"], row["slot"]), []).append(row)
    status["ranking"] = next((rows for rows in rankings.values() if len(rows) > 1), [])
    return status


def _add_slots(agents: list[Row], rows: list[Row]) -> None:
    slots: dict[str, dict[str, Row]] = {agent["agent"]: {} for agent in agents}
    for row in sorted(rows, key=lambda row: row["slot"]):
        slot = slots[row["agent"]].setdefault(row["slot"], {"strategy": None, "experiment": None, "in_use": []})
        slot |= {name: row[name] for name in slot if row[name]}
    for agent in agents:
        agent["slots"] = slots[agent["agent"]]


def explain_attention(item: Row) -> tuple[str, str]:
    """What needs a person, and the command to look into it."""
    subject, detail, of_agent = item["subject"], item["detail"], command_line("--agent", item["agent"])
    return {
        "proposal": (f"{subject} awaits approval", f"strop proposals {of_agent}"),
        "lesson": (f"{counted(item['count'], 'lesson')} to approve or reject", f"strop lessons list {of_agent}"),
        "pattern": (
            f"{counted(item['count'], 'new failure pattern')}, the latest: {detail.partition(': ')[2]}",
            f"strop patterns {of_agent}",
        ),
        "regression": (detail, f"strop regressions {of_agent}"),
        "hold": (f"{subject} is held: {detail}", f"strop experiment list --live {of_agent}"),
        "rollback": (detail, f"strop experiment list {of_agent}"),
        "cycle": (f"cycle {subject} failed: {detail}", f"strop cycle {of_agent}"),
        "broken": (f"{counted(item['count'], 'task')} broken", f"strop flaky {of_agent}"),
        "rejected": (
            f"{counted(item['count'], 'event')} rejected in the last day",
            "strop sql 'SELECT origin, cause FROM rejected_events'",
        ),
    }[item["kind"]]
