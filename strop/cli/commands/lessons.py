"""`strop lessons` and `strop brief`."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from strop.cli.calling import call, call_all, print_decisions
from strop.cli.commands import AgentFilter, AgentName, AsJson, Note, refuse_early_options
from strop.cli.terminal import print_json, print_table, say, warn
from strop.formats import counted, in_words, one_line, percent
from strop_schemas.contexts import context_of
from strop_schemas.lessons import BUDGET, MOST_BUDGET, Kind

if TYPE_CHECKING:
    from strop.app.lessons import Lesson

app = typer.Typer()
lessons = typer.Typer(help="List and steer what agents are told before a run.")
app.add_typer(lessons, name="lessons")

LessonId = Annotated[str, typer.Argument(help="A lesson's id, or its start.")]
Context = Annotated[list[str] | None, typer.Option("--context", metavar="KEY=VALUE", help="Once for each key.")]
Everything = Annotated[bool, typer.Option("--all", help="Also those that are retired, rejected or rolled back.")]


@app.command()
def brief(
    agent: AgentName = None,
    task: Annotated[str | None, typer.Option(help="The task that is about to run.")] = None,
    context: Context = None,
    budget: Annotated[int, typer.Option(min=0, max=MOST_BUDGET, help="The most characters of text.")] = BUDGET,
    as_json: AsJson = False,
) -> None:
    """Print the text that a client gets for its prompt. With --json, canaries are drawn as for a run."""
    from strop.app.lessons import get_brief

    answer = call(get_brief, agent=agent, task=task, context=context_of(context or ()), budget=budget, draws=as_json)
    if as_json:
        print_json(answer)
        return
    if answer.text:
        say(answer.text)
    for item in answer.items:
        if item.canary:
            warn(
                f'Lesson {item.lesson_id} is a canary, so only a share of briefs carry it: "{one_line(item.text, 50)}"'
            )
    if answer.left_out:
        warn(f"{counted(answer.left_out, 'lesson')} did not fit in {budget:,} characters.")
    elif not answer.text:
        warn("No lesson applies.")


@lessons.callback(invoke_without_command=True)
def _bare(
    context: typer.Context, agent: AgentFilter = None, everything: Everything = False, as_json: AsJson = False
) -> None:
    refuse_early_options(context, agent, everything, as_json)
    if context.invoked_subcommand is None:
        list_all(agent, everything, as_json)


@lessons.command("list")
def list_all(agent: AgentFilter = None, everything: Everything = False, as_json: AsJson = False) -> None:
    """List lessons, first those that wait for an approval."""
    from strop.app.lessons import list_lessons

    rows = call_all(list_lessons, agent=agent, closed=everything)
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
    from strop.app.lessons import get_lesson

    row = call(get_lesson, lesson_id=lesson, agent=agent)
    if as_json:
        print_json(row)
        return
    say(f"{row.lesson_id}: a {row.kind} for {row.agent} ({_scope(row)}), from source {row.source}")
    say(f"  {row.text}")
    if row.quote:
        say(f"  error_data: {json.dumps(row.quote, ensure_ascii=False)}")
    say(f"Status: {row.status} ({row.reason}); trust {row.trust:.2f}")
    given, withheld = (row.given_runs, row.given_success_rate), (row.withheld_runs, row.withheld_success_rate)
    for side, (runs, rate) in {"Given": given, "Withheld": withheld}.items():
        if runs:
            say(f"{side}: {counted(runs, 'run')}, {percent(rate)} succeeded")
    if row.run_ids:
        say(f"Rests on runs: {one_line(', '.join(row.run_ids), 200)}")
    if row.checks:
        checks = ([it["meaning"], *map(in_words, (it["value"], it["threshold"], it["passed"]))] for it in row.checks)
        print_table(["Check", "Value", "Threshold", "Passed"], checks)
    if row.decision_id:
        say(f"More: strop explain {row.decision_id}")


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
    from strop.app.lessons import add_lesson

    fields = {"text": text, "kind": kind, "task": task, "context": context_of(context or ()), "canary": canary}
    print_decisions(call(add_lesson, agent=agent, **fields), as_json)


@lessons.command()
def approve(
    lesson: LessonId,
    skip_canary: Annotated[bool, typer.Option("--skip-canary", help="Put it in every brief at once.")] = False,
    agent: AgentFilter = None,
    note: Note = None,
    as_json: AsJson = False,
) -> None:
    """Let a proposed lesson into briefs, or bring back one that was taken out."""
    from strop.app.lessons import approve_lesson

    print_decisions(call(approve_lesson, lesson_id=lesson, agent=agent, note=note, skip_canary=skip_canary), as_json)


@lessons.command()
def reject(lesson: LessonId, agent: AgentFilter = None, note: Note = None, as_json: AsJson = False) -> None:
    """Take a lesson out of briefs, and keep it from being learned again."""
    from strop.app.lessons import reject_lesson

    print_decisions(call(reject_lesson, lesson_id=lesson, agent=agent, note=note), as_json)


@lessons.command()
def forget(lesson: LessonId, agent: AgentFilter = None, note: Note = None, as_json: AsJson = False) -> None:
    """Drop a lesson and its record. A new mark or proposal may teach it again."""
    from strop.app.lessons import forget_lesson

    print_decisions(call(forget_lesson, lesson_id=lesson, agent=agent, note=note), as_json)


@lessons.command()
def rollback(
    batch: Annotated[int, typer.Argument(min=1, help="As strop lessons lists it: the number of a cycle.")],
    agent: AgentName = None,
    note: Note = None,
    as_json: AsJson = False,
) -> None:
    """Take out every lesson that entered briefs in one cycle."""
    from strop.app.lessons import roll_back_lessons

    print_decisions(call(roll_back_lessons, agent=agent, batch=batch, note=note), as_json)


def _scope(row: "Lesson") -> str:
    task = [f"task {row.task}"] if row.task else []
    return one_line(", ".join(task + [f"{key}={value}" for key, value in row.context.items()])) or "all runs"


def _line(row: "Lesson") -> list[object]:
    figures = [row.batch, f"{row.trust:.2f}", f"{row.given_runs:,}"]
    about = row.text + (f" Error: {row.quote}" if row.quote else "")
    return [row.lesson_id, row.agent, row.status, row.source, *figures, _scope(row), one_line(about, 70)]
