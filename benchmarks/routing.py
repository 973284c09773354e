"""Routing in a closed loop on real models' answers, beside other ways to choose a model.

Run it as `python -m benchmarks.routing [STREAMS]`. SquareCB is left out unless `vowpalwabbit` is installed.
"""

import gzip
import json
import sys
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from strop.client.assignment import Strategies
from strop_processors.fold import Fleet
from strop_schemas.events import AnyEvent
from strop_schemas.json_codec import parse_fields
from strop_schemas.run import Run

RUNS, BATCH, MARGIN = 60_000, 250, 0.02
# What the baseline's whole cost is worth in success. A bandit needs this number, and cannot be given a margin.
EXCHANGE_RATES = (0.04, 0.07, 0.1)

_DATA = json.loads(gzip.decompress((Path(__file__).parents[1] / "examples/demo/mmlu-pro.json.gz").read_bytes()))
MODELS: list[str] = _DATA["models"]
_NAMES, TOPIC = np.unique([question[0] for question in _DATA["questions"]], return_inverse=True)
TOPICS: list[str] = _NAMES.tolist()
SUCCESS = np.array([question[1] for question in _DATA["questions"]], float)
COST = np.array([question[2] for question in _DATA["questions"]]) / 1e6
USUAL_COST = COST[:, 0].mean()
# Gradient descent learns small differences sooner from losses around zero.
_CENTRE = SUCCESS.mean()

# A row for each topic, and a column for each model.
Chances = NDArray[np.float64]


class Answer(NamedTuple):
    topic: int
    model: int
    chance: float
    success: float
    cost: float


class Chooser(Protocol):
    def chances(self) -> Chances: ...

    def learn(self, answers: list[Answer]) -> None: ...


class Strop:
    def __init__(self, _: np.random.Generator) -> None:
        self._fleet, self._strategies, self._runs = Fleet(), Strategies(), 0
        policy = {"type": "policy_set", "auto_apply": True, "min_success": 0.5}
        design = {"experiment": "e", "baseline": MODELS[0], "strategies": MODELS, "goal": "cost", "per": ["topic"]}
        self._fold([parse_fields(it, "a") for it in (policy, {"type": "experiment_started", **design})])

    def chances(self) -> Chances:
        self._given = [self._strategies.assign(context={"topic": topic}) for topic in TOPICS]
        return np.array([[(it.weights or {it.strategy: 1}).get(model, 0) for model in MODELS] for it in self._given])

    def learn(self, answers: list[Answer]) -> None:
        runs: list[AnyEvent] = []
        for topic, model, _, success, cost in answers:
            self._runs += 1
            run = Run("a", bool(success), str(self._runs), strategy=MODELS[model], cost_usd=cost)
            run.context = {"topic": TOPICS[topic]}
            run.experiment, run.weights = self._given[topic].experiment, self._given[topic].weights
            runs.append(run)
        self._fold(runs)

    def _fold(self, events: list[AnyEvent]) -> None:
        self._fleet.fold(events)
        for decision in self._fleet["a"].take_decisions():
            self._strategies.hear(decision)


class Fixed:
    def __init__(self, shares: list[float], _: np.random.Generator) -> None:
        self._shares = shares

    def chances(self) -> Chances:
        return np.tile(self._shares, (len(TOPICS), 1))

    def learn(self, answers: list[Answer]) -> None:
        pass


class Thompson:
    """A Beta posterior of success, and a mean cost, for each topic and model."""

    def __init__(self, exchange_rate: float, rng: np.random.Generator) -> None:
        self._rate, self._rng = exchange_rate, rng
        self._runs, self._successes, self._costs = np.zeros((3, len(TOPICS), len(MODELS)))

    def chances(self) -> Chances:
        drawn = self._rng.beta(1 + self._successes, 1 + self._runs - self._successes, (200, *self._runs.shape))
        worth = drawn - self._rate * self._costs / np.maximum(self._runs, 1) / USUAL_COST
        return (worth == worth.max(axis=2, keepdims=True)).mean(axis=0)

    def learn(self, answers: list[Answer]) -> None:
        for topic, model, _, success, cost in answers:
            self._runs[topic, model] += 1
            self._successes[topic, model] += success
            self._costs[topic, model] += cost


class SquareCB:
    """Vowpal Wabbit's, with an interaction of topic and model, and the best of the few learning rates tried."""

    def __init__(self, exchange_rate: float, _: np.random.Generator) -> None:
        from vowpalwabbit import Workspace

        self._rate, self._workspace = exchange_rate, Workspace("--cb_explore_adf --squarecb -q TM -l 0.05 --quiet")

    def chances(self) -> Chances:
        return np.array([self._workspace.predict(self._example(topic)) for topic in range(len(TOPICS))])

    def learn(self, answers: list[Answer]) -> None:
        for topic, model, chance, success, cost in answers:
            lines = self._example(topic)
            lines[1 + model] = f"0:{self._rate * cost / USUAL_COST - success + _CENTRE}:{chance} {lines[1 + model]}"
            self._workspace.learn(lines)

    def _example(self, topic: int) -> list[str]:
        return [f"shared |T t{topic}", *(f"|M m{model}" for model in range(len(MODELS)))]


def saving_and_loss(chances: Chances) -> tuple[float, float]:
    """Against the baseline, over every question."""
    each = chances[TOPIC]
    return 1 - (each * COST).sum(axis=1).mean() / USUAL_COST, SUCCESS[:, 0].mean() - (each * SUCCESS).sum(axis=1).mean()


def stream(make: Callable[[np.random.Generator], Chooser], seed: int) -> tuple[float, ...]:
    """The saving and the loss of what serves at the end, and their means on the way there."""
    rng = np.random.default_rng(seed)
    chooser, on_the_way = make(rng), []
    for _ in range(RUNS // BATCH):
        chances, asked = chooser.chances(), rng.integers(len(TOPIC), size=BATCH)
        on_the_way.append(saving_and_loss(chances))
        topics = TOPIC[asked]
        bounds = chances[topics].cumsum(axis=1)
        models = (rng.random((BATCH, 1)) * bounds[:, -1:] >= bounds).sum(axis=1)
        columns = topics, models, chances[topics, models], SUCCESS[asked, models], COST[asked, models]
        chooser.learn(list(map(Answer, *(column.tolist() for column in columns))))
    return (*saving_and_loss(chooser.chances()), *np.mean(on_the_way, axis=0))


def choosers() -> dict[str, Callable[[np.random.Generator], Chooser]]:
    losses, one = SUCCESS[:, 0].mean() - SUCCESS.mean(axis=0), np.eye(len(MODELS))
    within = min(np.flatnonzero(losses <= MARGIN), key=lambda model: COST[:, model].mean())
    cheap = 1 + int(np.argmax((USUAL_COST - COST.mean(axis=0)[1:]) / losses[1:]))
    share = MARGIN / 2 / losses[cheap]
    bandits = [Thompson, SquareCB] if find_spec("vowpalwabbit") else [Thompson]
    return {
        "Strop": Strop,
        "the cheapest single model within the margin": partial(Fixed, list(one[within])),
        "a blind mix, set in hindsight to lose 1 point": partial(
            Fixed, list((1 - share) * one[0] + share * one[cheap])
        ),
        **{f"{it.__name__}, exchange rate {rate}": partial(it, rate) for it in bandits for rate in EXCHANGE_RATES},
    }


def main(streams: int) -> None:
    print(f"{streams} streams of {RUNS:,} runs: at the end; on the way; streams that end over the margin")
    for name, make in choosers().items():
        results = np.array([stream(make, seed) for seed in range(streams)])
        saved, lost, saved_so_far, lost_so_far = results.mean(axis=0)
        print(
            f"{name}: {saved:.0%} saved ({results[:, 0].min():.0%} to {results[:, 0].max():.0%}) for {100 * lost:.1f} "
            f"points; {saved_so_far:.0%} for {100 * lost_so_far:.1f}; {(results[:, 1] > MARGIN).sum()}",
            flush=True,
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
