"""`strop lessons` and `strop brief`."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from strop.cli.commands import AgentFilter, AgentName, AsJson, Note, refuse_early_options
from strop.cli.steering import submit
from strop.cli.terminal import print_json, print_table, say, warn
from strop.client.briefs import BUDGET, MOST_BUDGET, Briefs
from strop.client.recommendations import context_of
from strop.formats import Row, counted, one_line, percent, quoted
from strop.lookup import the_agent, the_only
from strop.stores import current_store, store_to_add_to
from strop_schemas.lessons import OPEN, Kind, LessonState

if TYPE_CHECKING:
    from strop_streams.store import Store

app = typer.Typer()
lessons = typer.Typer(help="List and steer what agents are told before a run.")
app.add_typer(lessons, name="lessons")

LessonId = Annotated[str, typer.Argument(help="A lesson's id, or its start.")]
Context = Annotated[list[str] | None, typer.Option("--context", metavar="KEY=VALUE", help="Once for each key.")]
Everything = Annotated[bool, typer.Option("--all", help="Also those that are retired, rejected or rolled back.")]

_LIST = """
    SELECT * FROM lessons WHERE {agent:String} IN ('', agent) AND startsWith(lesson_id, {prefix:String})
    ORDER BY agent, indexOf(['candidate', 'canary', 'active', 'proposed'], status) DESC, trust DESC, lesson_id
"""
_IN_FORCE = """
    SELECT JSONExtractRaw(argMax(evidence, seq), 'lesson') AS state FROM decisions
    WHERE agent = {agent:String} AND startsWith(kind, 'lesson_') GROUP BY subject
"""


@app.command()
def brief(
    agent: AgentName = None,
    task: Annotated[str | None, typer.Option(help="The task that is about to run.")] = None,
    context: Context = None,
    budget: Annotated[int, typer.Option(min=0, max=MOST_BUDGET, help="The most characters of text.")] = BUDGET,
    as_json: AsJson = False,
) -> None:
    """Print the lessons for an agent's prompt. Only --json draws canaries, since the run must report them."""
    briefs, given = Briefs(), context_of(context or ())
    with current_store(agent, may_be_new=True) as store:
        for row in store.query(_IN_FORCE, agent=the_agent(store, agent)):
            briefs.put(msgspec.json.decode(row["state"], type=LessonState), seq=1)
    answer = briefs.brief(task, given, budget, draws=as_json)
    if as_json:
        print_json(msgspec.to_builtins(answer))
        return
    if answer.text:
        say(answer.text)
    if answer.left_out:
        warn(f"{counted(answer.left_out, 'lesson')} did not fit in {budget:,} characters.")
    elif not answer.text:
        warn("No active lesson applies.")


@lessons.callback(invoke_without_command=True)
def _bare(
    call: typer.Context, agent: AgentFilter = None, everything: Everything = False, as_json: AsJson = False
) -> None:
    refuse_early_options(call, agent, everything, as_json)
    if call.invoked_subcommand is None:
        list_lessons(agent, everything, as_json)


@lessons.command("list")
def list_lessons(agent: AgentFilter = None, everything: Everything = False, as_json: AsJson = False) -> None:
    """List lessons, first those that wait for an approval."""
    with current_store(agent) as store:
        rows = [row for row in _rows(store, agent) if everything or row["status"] in OPEN]
    if as_json:
        print_json(rows)
    elif rows:
        columns = ["Lesson", "Agent", "Status", "Source", "Batch", "Trust", "Given", "Scope", "About"]
        print_table(columns, map(_line, rows))
    else:
        say("No lessons." if everything else "No open lessons.")


@lessons.command()
def show(lesson: LessonId, agent: AgentFilter = None, as_json: AsJson = False) -> None:
    """Show a lesson in full, with its checks and how its runs fared."""
    with current_store(agent) as store:
        row = _find(store, lesson, agent)
    if as_json:
        print_json(row)
        return
    say(f"{row['lesson_id']}: a {row['kind']} for {row['agent']} ({_scope(row)}), from source {row['source']}")
    say(f"  {row['text']}")
    if row["quote"]:
        say(f"  error_data: {json.dumps(row['quote'], ensure_ascii=False)}")
    say(f"Status: {row['status']} ({row['reason']}); trust {row['trust']:.2f}")
    for side in ("given", "withheld"):
        if runs := row[f"{side}_runs"]:
            say(f"{side.capitalize()}: {counted(runs, 'run')}, {percent(row[f'{side}_success_rate'])} succeeded")
    if row["run_ids"]:
        say(f"Rests on runs: {one_line(', '.join(row['run_ids']), 200)}")
    if row["checks"]:
        checks = ([it["name"], it["value"], it["threshold"], "yes" if it["passed"] else "no"] for it in row["checks"])
        print_table(["Check", "Value", "Threshold", "Passed"], checks)
    if row["decision_id"]:
        say(f"More: strop explain {row['decision_id']}")


@lessons.command()
def add(
    text: Annotated[str, typer.Argument(help="What to tell the agent.")],
    kind: Annotated[Kind, typer.Option(help="What sort of lesson it is.")] = "fact",
    agent: AgentName = None,
    task: Annotated[str | None, typer.Option(help="Only for this task.")] = None,
    context: Context = None,
    canary: Annotated[bool, typer.Option("--canary", help="Try it on a share of briefs first.")] = False,
    as_json: AsJson = False,
) -> None:
    """Add a lesson of your own."""
    fields = {"text": text, "kind": kind, "task": task, "context": context_of(context or ()), "canary": canary}
    with store_to_add_to(agent) as store:
        submit(store, as_json, type="lesson_added", agent=the_agent(store, agent), **fields)


@lessons.command()
def approve(
    lesson: LessonId,
    skip_canary: Annotated[bool, typer.Option("--skip-canary", help="Put it in every brief at once.")] = False,
    agent: AgentFilter = None,
    note: Note = None,
    as_json: AsJson = False,
) -> None:
    """Let a proposed lesson into briefs, or bring back one that was taken out."""
    _answer(lesson, agent, as_json, type="lesson_approved", note=note, skip_canary=skip_canary)


@lessons.command()
def reject(lesson: LessonId, agent: AgentFilter = None, note: Note = None, as_json: AsJson = False) -> None:
    """Take a lesson out of briefs, and keep it from being learned again."""
    _answer(lesson, agent, as_json, type="lesson_rejected", note=note)


@lessons.command()
def forget(lesson: LessonId, agent: AgentFilter = None, note: Note = None, as_json: AsJson = False) -> None:
    """Drop a lesson and its record. New evidence may teach it again."""
    _answer(lesson, agent, as_json, type="lesson_forgotten", note=note)


@lessons.command()
def rollback(
    batch: Annotated[int, typer.Argument(min=1, help="As strop lessons lists it: the number of a cycle.")],
    agent: AgentName = None,
    note: Note = None,
    as_json: AsJson = False,
) -> None:
    """Take out every lesson that entered briefs in one cycle."""
    with current_store(agent) as store:
        submit(store, as_json, type="lessons_rolled_back", agent=the_agent(store, agent), batch=batch, note=note)


def _answer(prefix: str, agent: str | None, as_json: bool, **fields: Any) -> None:
    with current_store(agent) as store:
        row = _find(store, prefix, agent)
        submit(store, as_json, agent=row["agent"], lesson_id=row["lesson_id"], **fields)


def _rows(store: "Store", agent: str | None, prefix: str = "") -> list[Row]:
    return [row | {"checks": json.loads(row["checks"])} for row in store.query(_LIST, agent=agent or "", prefix=prefix)]


def _find(store: "Store", prefix: str, agent: str | None) -> Row:
    found = _rows(store, agent, prefix) if len(prefix) >= 4 else []
    missing = f"no lesson has the id {quoted(prefix)}: see strop lessons --all"
    return the_only(found, missing, "give more of the id", lambda it: it["lesson_id"])


def _scope(row: Row) -> str:
    task = [f"task {row['task']}"] if row["task"] else []
    return one_line(", ".join(task + [f"{key}={value}" for key, value in row["context"].items()])) or "all runs"


def _line(row: Row) -> list[object]:
    plain = [row[name] for name in ("lesson_id", "agent", "status", "source", "batch")]
    about = f"error: {row['quote']}" if row["quote"] else row["text"]
    return [*plain, f"{row['trust']:.2f}", f"{row['given_runs']:,}", _scope(row), one_line(about, 70)]
