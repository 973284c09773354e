"""`strop patterns`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from strop.commands import AgentFilter, AsJson, current_store
from strop.formats import counted, one_line, percent
from strop.terminal import print_json, print_table, say, warn

if TYPE_CHECKING:
    from strop_streams.store import Store

app = typer.Typer()

_CONCENTRATIONS = 5
_DECISIONS = 10
_EXAMPLE_LINES = 12

_MATCHING = "{agent:String} IN ('', agent) AND {category:String} IN ('', category) AND {cause:String} IN ('', cause)"
_ONE = "agent = {agent:String} AND pattern_id = {pattern:String}"
_FIND = """
    SELECT * FROM patterns
    WHERE {agent:String} IN ('', agent) AND (startsWith(pattern_id, {id:String}) OR (agent, pattern_id) IN (
        SELECT agent, JSONExtractString(body, 'into') FROM reports WHERE kind = 'pattern_merge' AND key = {id:String}
    ))
    ORDER BY agent, pattern_id LIMIT 6
"""
_DETAILS = {
    "causes": f"""
        SELECT cause, count() AS count FROM runs WHERE {_ONE} AND NOT success GROUP BY cause ORDER BY count DESC, cause
    """,
    "over_represented": f"""
        SELECT * EXCEPT (agent, pattern_id) FROM pattern_concentrations WHERE {_ONE}
        ORDER BY dimension, evidence DESC, value LIMIT {_CONCENTRATIONS} BY dimension
    """,
    "effects": f"""
        SELECT * EXCEPT (agent, pattern_id, template, category) FROM pattern_effects
        WHERE {_ONE} AND effect != 'unclear' ORDER BY experiment, strategy
    """,
    "decisions": f"""
        SELECT decision_id, kind, run_id, summary FROM decisions
        WHERE agent = {{agent:String}} AND subject = {{pattern:String}} ORDER BY seq DESC LIMIT {_DECISIONS}
    """,
    "latest_run": f"SELECT run_id, task, error FROM runs WHERE {_ONE} AND NOT success ORDER BY place DESC LIMIT 1",
}


@app.command()
def patterns(
    pattern_id: Annotated[str | None, typer.Argument(help="Show this pattern in detail. Its start will do.")] = None,
    agent: AgentFilter = None,
    category: Annotated[str, typer.Option(help="Only this category, such as timeout.", show_default=False)] = "",
    cause: Annotated[str, typer.Option(help="Only this root cause, such as environment.", show_default=False)] = "",
    everything: Annotated[bool, typer.Option("--all", help="Also those below the policy's thresholds.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="The most patterns to list.")] = 50,
    as_json: AsJson = False,
) -> None:
    """Show what keeps failing, and why."""
    if pattern_id is not None:
        with current_store() as store:
            pattern = _details(store, pattern_id, agent or "")
        (print_json if as_json else _print_pattern)(pattern)
        return
    _check_cause(cause)
    with current_store() as store:
        filters = {"agent": agent or "", "category": category, "cause": cause, "all": everything}
        shown = "(reported OR {all:Bool} AND count > 0)"
        order = "ORDER BY count DESC, agent, pattern_id"
        rows = store.query(f"SELECT * FROM patterns WHERE {_MATCHING} AND {shown} {order} LIMIT {limit}", **filters)
        (totals,) = store.query(
            f"SELECT countIf({shown}) AS listed, countIf(count > 0) AS known FROM patterns WHERE {_MATCHING}", **filters
        )
    if as_json:
        print_json(rows)
    elif rows:
        _print_list(rows)
    else:
        say("No patterns to report.")
    if totals["listed"] > len(rows):
        warn(f"{totals['listed'] - len(rows):,} more: raise --limit to see them.")
    if totals["known"] > totals["listed"] and not as_json:
        say(f"{counted(totals['known'] - totals['listed'], 'pattern')} below the policy's thresholds: see --all.")


def _check_cause(cause: str) -> None:
    from typing import get_args

    from strop_schemas.errors import StropError
    from strop_schemas.policy.patterns import Cause

    if cause and cause not in get_args(Cause):
        raise StropError(f"--cause must be one of {', '.join(get_args(Cause))}")


def _details(store: "Store", pattern_id: str, agent: str) -> dict[str, Any]:
    from strop_schemas.errors import StropError

    found = store.query(_FIND, id=pattern_id, agent=agent)
    if not found:
        raise StropError(f"no pattern has the id {one_line(pattern_id, 40)!r}")
    if len(found) > 1:
        choices = ", ".join(f"{row['pattern_id']} of {row['agent']}" for row in found[:5])
        raise StropError(f"give more of the id, or --agent: it could be {choices}{', ...' * (len(found) > 5)}")
    (pattern,) = found
    for name, sql in _DETAILS.items():
        pattern[name] = store.query(sql, agent=pattern["agent"], pattern=pattern["pattern_id"])
    pattern["latest_run"] = next(iter(pattern["latest_run"]), None)
    return pattern


def _print_list(rows: list[dict[str, Any]]) -> None:
    names = ("pattern_id", "agent", "count", "trend", "category", "cause")
    print_table(
        ("Pattern", "Agent", "Count", "Trend", "Category", "Cause", "Template"),
        ([*(row[name] for name in names), one_line(row["template"])] for row in rows),
    )


def _print_pattern(pattern: dict[str, Any]) -> None:
    causes = ", ".join(f"{row['cause']} {row['count']:,}" for row in pattern["causes"])
    lately = f", lately in {percent(pattern['rate'])} of runs" if pattern["trend"] not in ("new", "stopped") else ""
    facts = {
        "Pattern": f"{pattern['pattern_id']} of {pattern['agent']}",
        "Template": pattern["template"],
        "Count": f"{pattern['count']:,}, confidence {percent(pattern['confidence'])}"
        + ("" if pattern["reported"] else " (below the policy's thresholds)"),
        "Seen": pattern["first_seen"] and f"{pattern['first_seen']} to {pattern['last_seen']}",
        "Trend": f"{pattern['trend']}{lately}; last seen {counted(pattern['runs_since'], 'run')} ago",
        "Category": pattern["category"],
        "Root cause": pattern["cause"] + (f" (by run: {causes})" if len(pattern["causes"]) > 1 else ""),
        "Mitigation": pattern["mitigation"],
    }
    for name, fact in facts.items():
        if fact:
            say(f"{name:<12}{one_line(fact, 600)}")
    _section(
        ("Over-represented in", "Count", "Rate", "Elsewhere"),
        [
            (f"{row['dimension']} {one_line(row['value'])}", row["count"], *_rates(row, "rate_elsewhere"))
            for row in pattern["over_represented"]
        ],
    )
    _section(
        ("Experiment", "Strategy", "Effect", "Rate", "Baseline", "Confidence"),
        [
            (
                row["experiment"],
                row["strategy"],
                row["effect"],
                *_rates(row, "baseline_rate"),
                percent(row["confidence"]),
            )
            for row in pattern["effects"]
        ],
    )
    _section(
        ("Decision", "At run", "Summary"),
        [(row["decision_id"], row["run_id"], row["summary"].partition(": ")[0]) for row in pattern["decisions"]],
    )
    examples = zip(pattern["example_run_ids"], pattern["examples"], strict=True)
    _section(("Run", "Example"), [(one_line(run_id, 40), one_line(text, 200)) for run_id, text in examples])
    if (latest := pattern["latest_run"]) and len(lines := latest["error"].splitlines()) > 1:
        say(f"\nLatest, in run {one_line(latest['run_id'], 40)}:")
        if len(lines) > _EXAMPLE_LINES:
            lines[_EXAMPLE_LINES // 2 : -_EXAMPLE_LINES // 2] = ["…"]
        for line in lines:
            say(f"  | {line[:200]}")


def _rates(row: dict[str, Any], other: str) -> tuple[str, str]:
    return percent(row["rate"]), percent(row[other])


def _section(columns: tuple[str, ...], rows: list[tuple[Any, ...]]) -> None:
    if rows:
        say()
        print_table(columns, rows)
