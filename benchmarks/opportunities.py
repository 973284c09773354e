"""How often ordinary traffic yields an opportunity, true or false.

Run it as `python -m benchmarks.opportunities [STREAMS]`.
"""

import random
import sys
from collections.abc import Callable

from strop_processors.agent import Agent
from strop_processors.opportunities.learner import Opportunities
from strop_schemas.event_table import Selection
from strop_schemas.run import Run

RUNS, LOOK_EVERY, TASKS = 3_000, 100, 100

# From a task's ease and a random number, the strategy that runs it.
Routing = Callable[[float, float], str]

CASES: dict[str, tuple[Routing, float, str]] = {
    "two equal strategies": (lambda ease, draw: "ab"[draw < 0.5], 0.0, ""),
    "five equal strategies": (lambda ease, draw: "abcde"[int(5 * draw)], 0.0, ""),
    "equal, and b gets the easy tasks": (lambda ease, draw: "ab"[draw < 0.1 + 0.8 * (ease > 0.5)], 0.0, ""),
    "equal, and b gets 2% of the runs": (lambda ease, draw: "ab"[draw < 0.02], 0.0, ""),
    "b is 10 points better": (lambda ease, draw: "ab"[draw < 0.5], 0.1, ""),
    "b is 10 points better, and gets the hard tasks": (
        lambda ease, draw: "ab"[draw < 0.1 + 0.8 * (ease < 0.5)],
        0.1,
        "",
    ),
    "b is 15 points better for one of four tiers": (lambda ease, draw: "ab"[draw < 0.5], 0.15, "0"),
}


def first_opportunity(routing: Routing, gain: float, tier: str, seed: int) -> int | None:
    rng, agent, runs = random.Random(seed), Agent("a"), []
    eases = [rng.uniform(0.15, 0.85) for _ in range(TASKS)]
    for number in range(1, RUNS + 1):
        task, context = rng.randrange(TASKS), {"tier": str(rng.randrange(4))}
        strategy = routing(eases[task], rng.random())
        chance = eases[task] + gain * (strategy == "b" and tier in ("", context["tier"]))
        runs.append(Run("a", rng.random() < chance, str(number), str(task), strategy, context=context))
        if number % LOOK_EVERY == 0:
            agent.learn(Selection.of(runs[-LOOK_EVERY:]))
            if any(not gain or it.strategy == "b" for it in agent.learner(Opportunities).current()):
                return number
    return None


def _describe(results: list[int | None], unit: str) -> str:
    found = sorted(result for result in results if result is not None)
    return f"{len(found) / len(results):.1%}" + (f", median {found[len(found) // 2]:,} {unit}" if found else "")


def main(streams: int) -> None:
    for name, case in CASES.items():
        print(f"{name}: {_describe([first_opportunity(*case, seed) for seed in range(streams)], 'runs')}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
