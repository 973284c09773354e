"""`make demo`: the whole loop with no server, in a store of its own that each run replaces."""

import os
import random
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

from date_agent import make_tasks, read_date

import strop

HOME = Path(".strop-demo")
MOST_RUNS = 5_000
STROP = [sys.executable, "-m", "strop"]


def tell(text: str) -> None:
    print(f"\n\n== {text}", flush=True)


def show(*arguments: str) -> None:
    print(f"\n$ strop {shlex.join(arguments)}", flush=True)
    subprocess.run([*STROP, *arguments], check=True)


def learn_from_public_runs() -> None:
    tell("244 real runs: four models write SQL (Tinybird's llm-benchmark, CC BY 4.0).")
    print("They were not randomised, so they give patterns and a ranking, but never a win.")
    show("ingest", os.path.relpath(Path(__file__).with_name("text-to-sql.jsonl")))
    show("status")


def run_an_experiment() -> None:
    tell("A live agent reads dates. An experiment draws its parser at random, until one wins.")
    show("policy", "set", "--agent", "date-reader", "--auto-apply")
    show("experiment", "start", "parsers", "iso-only", "lenient", "--agent", "date-reader")
    client, chance = strop.Client("date-reader", source="demo"), random.Random(1)
    tasks = make_tasks(60, chance)
    with subprocess.Popen([*STROP, "worker"], stderr=subprocess.DEVNULL) as worker:
        try:
            for runs in range(1, MOST_RUNS):
                assigned = read_date(client, *chance.choice(tasks))
                if assigned.experiment is None and assigned.strategy == "lenient":
                    print(f"\nAfter {runs} runs the agent is told to use {assigned.strategy} from now on.")
                    break
                time.sleep(0.01)
            client.close()
        finally:
            worker.terminate()
    show("experiment", "show", "parsers", "--agent", "date-reader")


def main() -> None:
    for name in [name for name in os.environ if name.startswith("STROP_")]:
        del os.environ[name]
    os.environ["STROP_HOME"] = str(HOME)
    shutil.rmtree(HOME, ignore_errors=True)
    learn_from_public_runs()
    run_an_experiment()
    tell("The log proves it: folding it again gives the same decisions.")
    show("sql", "SELECT agent, seq, kind, subject, confidence FROM decisions ORDER BY agent, seq")
    show("replay", "--verify")
    tell("To see the dashboard, run this and open http://127.0.0.1:8000")
    print(f"\nSTROP_HOME={HOME} {shlex.quote(os.path.relpath(Path(sys.executable).with_name('strop')))} serve")


if __name__ == "__main__":
    main()
