"""How often a regression is reported in error, and how soon a real one is.

Run it as `python -m benchmarks.regressions [STREAMS]`.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from strop_processors.regressions.measures import DURATION, SCORE, SUCCESS, scale_of
from strop_processors.regressions.series import Points, Series, Shift
from strop_schemas.policy import DEFAULT_POLICY

BEFORE, STEADY = 4_000, 20_000


class Stream(NamedTuple):
    values: np.ndarray
    tasks: np.ndarray
    measure: str = SUCCESS


def shifts_in(stream: Stream) -> list[tuple[int, Shift]]:
    """Each with the number of the run that showed it."""
    scale, series, count, found = scale_of(stream.measure), Series(), len(stream.values), []
    losses = scale.losses(stream.values.astype(float)).astype(np.float32)
    points = Points(losses, stream.tasks.astype(np.uint32), np.arange(1, count + 1))
    for shift in series.add(points, scale, scale.least_change(DEFAULT_POLICY)):
        found.append((count - series.waiting, shift))
        series.follow(shift)
    return found


def task_rates(ease: np.ndarray, mean: float) -> np.ndarray:
    """With the same order of difficulty at any mean."""
    rates = 1 / (1 + np.exp(-ease - np.linspace(-12, 12, 241)[:, None]))
    offset = np.interp(mean, rates.mean(axis=1), np.linspace(-12, 12, 241))
    return 1 / (1 + np.exp(-ease - offset))


def outcomes(rng: Generator, *stages: tuple[float, int], tasks: int = 50, named: bool = True) -> Stream:
    """Each stage is a success rate and a number of runs."""
    ease = rng.normal(0, 2, tasks)
    drawn = [(task_rates(ease, rate), rng.integers(tasks, size=runs)) for rate, runs in stages]
    chosen = np.concatenate([it for _, it in drawn])
    successes = rng.random(len(chosen)) < np.concatenate([rates[it] for rates, it in drawn])
    return Stream(successes, chosen if named else np.arange(len(chosen)))


def repeated_trials(rng: Generator, trials: int) -> Stream:
    rates = np.repeat(task_rates(rng.normal(0, 2, STEADY // trials), 0.7), trials)
    return Stream(rng.random(STEADY) < rates, np.arange(STEADY) // trials)


def harder_tasks(rng: Generator, tasks: int) -> Stream:
    rates = np.sort(task_rates(rng.normal(0, 2, tasks), 0.8))
    chosen = np.concatenate((rng.integers(tasks, size=BEFORE), rng.integers(tasks // 4, size=STEADY - BEFORE)))
    return Stream(rng.random(STEADY) < rates[chosen], chosen)


def durations(rng: Generator, factor: float = 1.0, runs: int = STEADY, timeouts: float = 0.0, burst: int = 0) -> Stream:
    """Log-normal about each task's own. With `burst`, the load also wanders by 30% over about that many runs."""
    chosen, noise = rng.integers(50, size=runs), rng.normal(0, 0.5, runs)
    if burst:
        noise += np.convolve(rng.normal(0, 0.3 / burst**0.5, runs), np.ones(burst), "same")
    values = 1_000 * np.exp(rng.normal(0, 1, 50)[chosen] + noise) * np.where(np.arange(runs) < BEFORE, 1, factor)
    return Stream(np.where(rng.random(runs) < timeouts, 60_000, values), chosen, DURATION)


def scores(rng: Generator, fall: float = 0.0, runs: int = STEADY) -> Stream:
    means = np.where(np.arange(runs) < BEFORE, 0.8, 0.8 - fall)
    return Stream(rng.beta(8 * means, 8 * (1 - means)), rng.integers(50, size=runs), SCORE)


UNCHANGED: dict[str, Callable[[Generator], Stream]] = {
    "85% success on 50 tasks": lambda rng: outcomes(rng, (0.85, STEADY)),
    "93% success on 50 tasks": lambda rng: outcomes(rng, (0.93, STEADY)),
    "85% on tasks that never repeat": lambda rng: outcomes(rng, (0.85, STEADY), named=False),
    "99% success": lambda rng: outcomes(rng, (0.99, STEADY), named=False),
    "each task tried 4 times in a row": lambda rng: repeated_trials(rng, 4),
    "traffic moves to the hardest quarter of 500 tasks": lambda rng: harder_tasks(rng, 500),
    "scores": scores,
    "durations, 5% of them time-outs": lambda rng: durations(rng, timeouts=0.05),
    "durations that wander by 30% in bursts of 20 runs": lambda rng: durations(rng, burst=20),
}
WORSENED: dict[str, Callable[[Generator], Stream]] = {
    "93% falls to 55%": lambda rng: outcomes(rng, (0.93, BEFORE), (0.55, 500)),
    "85% falls to 65%": lambda rng: outcomes(rng, (0.85, BEFORE), (0.65, 600)),
    "the same on tasks that never repeat": lambda rng: outcomes(rng, (0.85, BEFORE), (0.65, 600), named=False),
    "85% falls to 80%": lambda rng: outcomes(rng, (0.85, BEFORE), (0.8, 4_000)),
    "scores fall from 0.8 to 0.7": lambda rng: scores(rng, 0.1, BEFORE + 600),
    "durations rise by half": lambda rng: durations(rng, 1.5, BEFORE + 600),
}


def first_alarms(case: Callable[[Generator], Stream], streams: int) -> list[tuple[int, Shift]]:
    """Of the streams that have one."""
    alarms = (shifts_in(case(np.random.default_rng(seed))) for seed in range(streams))
    return [first for found in alarms if (first := next((it for it in found if it[1].kind == "worsened"), None))]


def main(streams: int) -> None:
    for name, case in UNCHANGED.items():
        print(f"{name}: a false alarm within {STEADY:,} runs in {len(first_alarms(case, streams)) / streams:.1%}")
    for name, case in WORSENED.items():
        true = [(run, shift) for run, shift in first_alarms(case, streams) if run > BEFORE]
        delay, miss = np.median([(run - BEFORE, abs(shift.since_place - BEFORE - 1)) for run, shift in true], axis=0)
        print(f"{name}: found in {len(true) / streams:.1%}, after {delay:.0f} runs, its start within {miss:.0f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
