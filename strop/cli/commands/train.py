"""`strop train`."""

import signal
import threading
from collections.abc import Iterable
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from strop.cli.calling import connected
from strop.cli.commands import AsJson
from strop.cli.stopping import INTERRUPTED, stopped_by_signals
from strop.cli.terminal import print_json, print_table, progress, say, warn
from strop.formats import counted, duration, percent
from strop_schemas.errors import StropError

if TYPE_CHECKING:
    from strop.training.plan import TrainingPlan
    from strop.training.trials import Trial
    from strop_schemas.run import Run

app = typer.Typer(name="train", help="Run your own commands, strategy by task, as an experiment.", no_args_is_help=True)

File = Annotated[Path, typer.Argument(help="The training file. Commands run in its folder.")]
Level = Annotated[Literal["easy", "medium", "hard"] | None, typer.Option("--complexity", help="Only these tasks.")]
Iterations = Annotated[int, typer.Option(min=1, max=100_000, help="Passes over the tasks.")]
Jobs = Annotated[int, typer.Option("--jobs", "-j", min=1, max=256, help="Commands to run at once.")]

_FILE = Path("training.toml")


@app.command()
def run(
    file: File = _FILE,
    iterations: Iterations = 1,
    complexity: Level = None,
    jobs: Jobs = 1,
    seed: Annotated[int | None, typer.Option(help="Repeat a schedule. Use each seed once in an experiment.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run each task under strategies drawn at random, and log the results."""
    from strop.training.experiment import live_experiment
    from strop.training.plan import read_plan
    from strop.training.trials import schedule

    plan = read_plan(file)
    tasks = plan.tasks_of(complexity)
    with connected() as connection:
        connection.events()
        live_experiment(connection, plan)
    trials = schedule(tasks, plan.strategies, iterations, Random(seed))
    runs, experiment = _run_all(plan, file, trials, iterations * len(tasks) * len(plan.strategies), jobs, is_drawn=True)
    if not as_json:
        say(f"Logged {counted(len(runs), 'run')} in {experiment}, of which {sum(it.success for it in runs):,} passed.")
    status(file, complexity, as_json)


@app.command()
def status(file: File = _FILE, complexity: Level = None, as_json: AsJson = False) -> None:
    """Show how each strategy has done in training."""
    from strop.app.training import get_training
    from strop.training import results
    from strop.training.experiment import current_strategy, experiments_of
    from strop.training.plan import read_plan

    plan = read_plan(file)
    with connected() as connection:
        trained = connection.call(get_training, agent=plan.agent, name=plan.name, complexity=complexity)
        rows, current = results.status(plan, trained.strategies), current_strategy(connection, plan).name
        latest = next((it for it in experiments_of(connection, plan) if it.slot == plan.slot), None)
    if as_json:
        print_json({"agent": plan.agent, "current": current, "strategies": rows, "experiment": latest})
        return
    print_table(["Strategy", "Executions", "Success", "Score", "Duration", "Moving average", "Trend"], map(_line, rows))
    say(f"Current strategy: {current}")
    if latest:
        state = latest.summary or "; ".join([latest.status, *latest.blockers])
        say(f"Experiment {latest.experiment}: {state}")


@app.command()
def validate(
    file: File = _FILE, iterations: Iterations = 3, complexity: Level = None, jobs: Jobs = 1, as_json: AsJson = False
) -> None:
    """Rerun the current strategy on the tasks that it was trained on. Exits 1 if it now does worse."""
    from strop.app.training import get_training
    from strop.training import results
    from strop.training.experiment import current_strategy
    from strop.training.plan import read_plan
    from strop.training.trials import schedule

    plan = read_plan(file)
    with connected() as connection:
        strategy = current_strategy(connection, plan)
        trained = connection.call(get_training, agent=plan.agent, name=plan.name, strategy=strategy.name)
    record = {it.task: it.model_dump() for it in trained.tasks}
    if not (tasks := [task for task in plan.tasks_of(complexity) if task.name in record]):
        raise StropError(f"{strategy.name} has no training runs on these tasks to compare with: use strop train run")
    trials = schedule(tasks, [strategy], iterations, Random())
    runs, _ = _run_all(plan, file, trials, iterations * len(tasks), jobs, is_drawn=False)
    comparison: dict[str, Any] = {"strategy": strategy.name, **results.compare(record, runs)}
    if as_json:
        print_json(comparison)
    else:
        print_table(
            ["Task", "Passed in training", "Duration", "Passed now", "Duration"], map(_pair, comparison["tasks"])
        )
        say(
            f"{strategy.name} against its training: {comparison['verdict']} (p = {comparison['p_worse']:.3f} for worse)"
        )
    if comparison["verdict"] == "worse":
        raise typer.Exit(1)


def _run_all(
    plan: "TrainingPlan", file: Path, trials: Iterable["Trial"], total: int, jobs: int, is_drawn: bool
) -> tuple[list["Run"], str | None]:
    """The runs, and the experiment in which they are logged if their strategies were drawn."""
    from msgspec.structs import replace

    from strop.training.experiment import join_experiment
    from strop.training.trials import RunLog, run_trials

    def join(has_scores: bool) -> tuple[str, bool]:
        with connected() as briefly:
            return join_experiment(briefly, plan, has_scores)

    runs: list[Run] = []
    stop = threading.Event()
    # Commands have sessions of their own, so no signal from the terminal reaches them.
    heeded = [it for it in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(it) != signal.SIG_IGN]
    with connected() as connection, progress("Training", total) as advance:
        sink = connection.events()
        # A store's log takes runs without holding the store, so other commands can use it meanwhile.
        append = connection.store.log.append if connection.store else sink.append_new
        log = RunLog(plan, join, append)

        def keep(run: "Run") -> None:
            if is_drawn:
                log.add(run)
            else:
                append([run])
            runs.append(replace(run, error=None))
            advance(len(runs))

        try:
            with stopped_by_signals(stop, heeded):
                is_complete = run_trials(plan, file.resolve().parent, trials, jobs, stop, keep)
        finally:
            log.flush()
        if is_complete:
            sink.learn()
    if not is_complete:
        warn(f"strop: interrupted, with {len(runs):,} of {counted(total, 'run')} logged")
        raise typer.Exit(INTERRUPTED)
    return runs, log.experiment


def _line(row: dict[str, Any]) -> list[object]:
    score, average = (None if row[name] is None else f"{row[name]:.2f}" for name in ("score", "moving_average"))
    success = percent(row["success_rate"])
    return [row["strategy"], row["executions"], success, score, duration(row["duration_ms"]), average, row["trend"]]


def _pair(row: dict[str, Any]) -> list[object]:
    cells: list[object] = [row["task"]]
    for when in ("trained_", ""):
        cells += [f"{row[f'{when}successes']} of {row[f'{when}runs']}", duration(row[f"{when}duration_ms"])]
    return cells
