"""How often a canary promotes a lesson, and after how many runs, by the lesson's true effect on 70% success.

Run it as `python -m benchmarks.lessons [STREAMS]`.
"""

import sys
from random import Random
from statistics import median

from strop_processors.lessons.canary import Canary
from strop_schemas.policy import DEFAULT_POLICY

RATE = 0.7


def verdict(effect: float, seed: int) -> tuple[str, int]:
    rng, policy = Random(seed), DEFAULT_POLICY
    canary = Canary(policy.lesson_canary_share, since=0)
    for run in range(1, policy.lesson_canary_runs + 1):
        given = rng.random() < canary.share
        canary.add(given, (rng.random() < RATE + effect * given) - RATE, is_ci=False, place=run)
        if canary.passes(policy):
            return "promoted", run
        if canary.harms(policy):
            return "retired as harmful", run
    return "retired undecided", canary.runs


def main(streams: int) -> None:
    for effect in (0.1, 0.05, 0.0, -0.15):
        ends = [verdict(effect, seed) for seed in range(streams)]
        for name in sorted({name for name, _ in ends}):
            runs = [run for its, run in ends if its == name]
            print(f"{100 * effect:+.0f} points: {name} in {len(runs) / streams:.1%}, after {median(runs):,.0f} runs")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
