"""`make demo`: the whole loop with no server, in a store of its own that each run replaces."""

import gzip
import json
import os
import random
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from date_agent import make_tasks, read_date

import strop

HOME = Path(".strop-demo")
MOST_RUNS = 5_000
MOST_ROUTED_RUNS = 150_000
STROP = [sys.executable, "-m", "strop"]


def tell(text: str) -> None:
    print(f"\n\n== {text}", flush=True)


def show(*arguments: str) -> None:
    print(f"\n$ strop {shlex.join(arguments)}", flush=True)
    subprocess.run([*STROP, *arguments], check=True)


@contextmanager
def learning() -> Iterator[None]:
    with subprocess.Popen([*STROP, "worker"], stderr=subprocess.DEVNULL) as worker:
        try:
            yield
        finally:
            worker.terminate()


def learn_from_public_runs() -> None:
    tell("244 real runs: four models write SQL (Tinybird's llm-benchmark, CC BY 4.0).")
    print("They were not randomised, so they give patterns and a ranking, but never a win.")
    show("ingest", os.path.relpath(Path(__file__).with_name("text-to-sql.jsonl")))
    show("status")


def run_an_experiment() -> None:
    tell("A live agent reads dates. An experiment draws its parser at random, until one wins.")
    print("Either takes microseconds, so the limit on how much slower a winner may be is raised.")
    show("policy", "set", "--agent", "date-reader", "--auto-apply", "--max-duration-factor", "100")
    show("experiment", "start", "parsers", "iso-only", "lenient", "--agent", "date-reader")
    client, chance = strop.Client("date-reader", source="demo"), random.Random(1)
    tasks = make_tasks(60, chance)
    with learning():
        for runs in range(1, MOST_RUNS):
            assigned = read_date(client, *chance.choice(tasks))
            if assigned.experiment is None and assigned.strategy == "lenient":
                print(f"\nAfter {runs} runs the agent is told to use {assigned.strategy} from now on.")
                break
            time.sleep(0.01)
        client.close()
    show("experiment", "show", "parsers", "--agent", "date-reader")


def is_routed() -> bool:
    query = "SELECT 1 FROM routes WHERE serving"
    return bool(subprocess.run([*STROP, "sql", query, "--format", "jsonl"], capture_output=True, check=True).stdout)


def learn_a_route() -> None:
    tell("Four models' real answers to exam questions (MMLU-Pro, Apache 2.0). The costs are estimates.")
    print(
        "Strop sees only the drawn model's answer, learns a model for each topic, and tests that table on fresh runs."
    )
    data = json.loads(gzip.decompress(Path(__file__).with_name("mmlu-pro.json.gz").read_bytes()))
    models = data["models"]
    show("policy", "set", "--agent", "exam", "--auto-apply", "--min-success", "0.5")
    show("experiment", "start", "cheaper", *models, "--goal", "cost", "--per", "topic", "--agent", "exam")
    client, chance = strop.Client("exam", source="demo"), random.Random(1)
    with learning():
        for number in range(1, MOST_ROUTED_RUNS):
            topic, is_right, millionths = chance.choice(data["questions"])
            with client.run(context={"topic": topic}) as run:
                model = models.index(run.assign(models[0]).strategy)
                run.success, run.cost_usd = bool(is_right[model]), millionths[model] / 1e6
            if number % 200 == 0:
                # Real runs take time, in which the agent hears of new decisions.
                client.flush()
                time.sleep(0.02)
            if number % 5_000 == 0 and is_routed():
                break
        client.close()
    show("experiment", "show", "cheaper", "--agent", "exam")


def main() -> None:
    for name in [name for name in os.environ if name.startswith("STROP_")]:
        del os.environ[name]
    os.environ["STROP_HOME"] = str(HOME)
    shutil.rmtree(HOME, ignore_errors=True)
    learn_from_public_runs()
    run_an_experiment()
    learn_a_route()
    tell("The log proves it: folding it again gives the same decisions.")
    show("sql", "SELECT agent, seq, kind, subject, confidence FROM decisions WHERE kind LIKE 'strategy%' ORDER BY 1, 2")
    show("replay", "--verify")
    tell("To see the dashboard, run this and open http://127.0.0.1:8000")
    print(f"\nSTROP_HOME={HOME} {shlex.quote(os.path.relpath(Path(sys.executable).with_name('strop')))} serve")


if __name__ == "__main__":
    main()
