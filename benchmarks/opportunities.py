"""How often ordinary traffic yields an opportunity, true or false, and how often a drift is reported.

Run it as `python -m benchmarks.opportunities [STREAMS]`.
"""

import random
import sys
from collections.abc import Callable

from strop_processors.agent import Agent
from strop_processors.cycles.drift import Level
from strop_processors.learner import Findings
from strop_processors.opportunities.learner import Opportunities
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
    rng, learner = random.Random(seed), Agent("a").learner(Opportunities)
    eases = [rng.uniform(0.15, 0.85) for _ in range(TASKS)]
    for number in range(1, RUNS + 1):
        task, context = rng.randrange(TASKS), {"tier": str(rng.randrange(4))}
        strategy = routing(eases[task], rng.random())
        chance = eases[task] + gain * (strategy == "b" and tier in ("", context["tier"]))
        run = Run("a", rng.random() < chance, task=str(task), strategy=strategy, context=context)
        learner.agent.place = number
        learner.learn(run, Findings(number))
        if number % LOOK_EVERY == 0 and any(not gain or it["strategy"] == "b" for it in learner.current()):
            return number
    return None


def first_drift(factor: float, seed: int, steady_cycles: int = 50, cycles: int = 100) -> int | None:
    """Cycles of 100 runs with log-normal durations, which change by the factor after the steady ones."""
    rng, level = random.Random(seed), Level()
    for cycle in range(1, cycles + 1):
        total = sum(rng.lognormvariate(7, 0.8) for _ in range(100)) * (factor if cycle > steady_cycles else 1)
        if level.add(total, 100):
            return cycle - steady_cycles
    return None


def _describe(results: list[int | None], unit: str) -> str:
    found = sorted(result for result in results if result is not None)
    return f"{len(found) / len(results):.1%}" + (f", median {found[len(found) // 2]:,} {unit}" if found else "")


def main(streams: int) -> None:
    for name, case in CASES.items():
        print(f"{name}: {_describe([first_opportunity(*case, seed) for seed in range(streams)], 'runs')}")
    for factor in (1.0, 1.5, 2.0):
        print(f"duration times {factor}: {_describe([first_drift(factor, seed) for seed in range(streams)], 'cycles')}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
