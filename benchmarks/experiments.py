"""Measures the guarantee: false wins, runs to a decision beside other stopping rules, the gate and the guard.

    python -m benchmarks.experiments [--streams N] [--seed N] [TABLE...]

Streams go through the real fold. Each task's chance of success is logistic(N(0, 2.5^2) + shift), with the shift set
so that a strategy has its stated rate. `hard_cases` takes half of the streams, and `retrials` a fifth.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from strop_processors import registry
from strop_processors.agent import Agent
from strop_processors.experiments.learner import Experiments
from strop_processors.outcomes.task_means import TaskMeans
from strop_schemas.decision import Decision
from strop_schemas.event_table import Selection
from strop_schemas.events.experiments import ExperimentStarted
from strop_schemas.events.policy import PolicySet
from strop_schemas.run import Run
from tests.support import peers, scenarios
from tests.support.trials import task_rates

PEERS: dict[str, Callable[..., NDArray[np.bool_]]] = {
    "GrowthBook": peers.growthbook,
    "GrowthBook, tuned": lambda treated, outcomes: peers.growthbook(treated, outcomes, tuning=1000),
    "TensorZero": peers.tensorzero,
}
Rows = Iterator[list[str]]
BATCH = 500


class Stream:
    """One agent. `tasks` is the size of its pool of tasks, or 0 if no task ever repeats."""

    def __init__(self, seed: list[int], tasks: int = 50, **policy: Any) -> None:
        self.rng, self.repeats = np.random.default_rng(seed), bool(tasks)
        self.ease = self.rng.normal(0, 2.5, tasks or 2000)
        self.agent, self.runs, self.model = Agent("agent"), 0, TaskMeans()
        self.last: Decision
        if policy:
            self.agent.handle(PolicySet(agent="agent", **policy))

    def start(self, strategies: str = "ab", **fields: Any) -> "Stream":
        self.agent.handle(
            ExperimentStarted(agent="agent", experiment="e", baseline="a", strategies=list(strategies), **fields)
        )
        return self

    def draw(self, count: int, rates: list[float], shares: Any = None) -> tuple[NDArray[Any], ...]:
        """Each run's task, strategy and outcome. `shares` are by strategy, or by task and strategy."""
        tasks = self.rng.integers(len(self.ease), size=count)
        shares = np.broadcast_to(1 / len(rates) if shares is None else shares, (len(self.ease), len(rates)))
        arms = (self.rng.random((count, 1)) > shares[tasks].cumsum(axis=1)[:, :-1]).sum(axis=1)
        chances = np.array([task_rates(self.ease, rate) for rate in rates])
        return tasks, arms, self.rng.random(count) < chances[arms, tasks]

    def fold(self, drawn: tuple[NDArray[Any], ...], until: str | None = None, **fields: Any) -> int | None:
        """How many of the runs it took to make a decision of this kind."""
        place, rows = self.agent.place, zip(*(column.tolist() for column in drawn), strict=True)
        while batch := [
            Run("agent", success, str(number), str(task) if self.repeats else None, "abcde"[arm], **fields)
            for number, (task, arm, success) in enumerate(islice(rows, BATCH), self.runs)
        ]:
            self.agent.learn(Selection.of(batch))
            self.runs += len(batch)
            for decision in self.agent.take_decisions():
                if decision.kind == until:
                    self.last = decision
                    return decision.place - place
                if decision.kind == "experiment_ended":
                    return None
        return None

    def adjusted(self, drawn: tuple[NDArray[Any], ...]) -> NDArray[np.float64]:
        """Outcomes less the task model's predictions: what a peer would test if it were given that covariate."""
        tasks, outcomes = ((drawn[0] + 1) * self.repeats).astype(np.uint32), 1.0 * drawn[2]
        residuals = np.zeros(len(tasks))
        start = 0
        while start < len(tasks):
            block = slice(start, start := start + max(20, start // 8))
            residuals[block] = outcomes[block] - self.model.predict(tasks[block])
            self.model.learn(tasks[block], outcomes[block])
        return residuals


def share(flags: list[Any]) -> str:
    return f"{np.mean([bool(flag) for flag in flags]):.1%}"


def false_wins(seeds: list[list[int]]) -> Rows:
    yield ["Equal strategies, up to 10,000 runs", "Strop", *PEERS, "Peeked z-test"]
    for name, rate, tasks in ("60%, 50 tasks", 0.6, 50), ("60%, new tasks", 0.6, 0), ("90%, 50 tasks", 0.9, 50):
        wins = []
        for seed in seeds:
            stream = Stream(seed, tasks).start()
            _, arms, outcomes = drawn = stream.draw(10_000, [rate, rate])
            rules = (*PEERS.values(), peers.peeked_z_test)
            theirs = [rule(arms == 1, 1.0 * outcomes).any() for rule in rules]
            wins.append([stream.fold(drawn, "experiment_won", experiment="e"), *theirs])
        yield [name, *(share(list(column)) for column in zip(*wins, strict=True))]


def hard_cases(seeds: list[list[int]]) -> Rows:
    yield ["No challenger deserves to win", "Wins"]
    for case in scenarios.FALSE_WINS:
        yield [case.__doc__.rstrip("."), share([case(_number(seed)) for seed in seeds[: len(seeds) // 2]])]


def retrials(seeds: list[list[int]]) -> Rows:
    yield ["After 92% beat 70% and was applied", "Rolled back", "Returned", "Its share of the next 3,000 runs"]
    for name, worlds in scenarios.CHANGES.items():
        loops = [scenarios.after_a_change(_number(seed), worlds) for seed in seeds[: len(seeds) // 5]]
        undone = [loop.decided("strategy_rolled_back") for loop in loops]
        returned = [loop.decided("strategy_applied")[1:] for loop in loops]
        served = np.mean([loop.served[-3_000:].count("b") / 3_000 for loop in loops])
        yield [name, share(undone), share(returned), f"{served:.0%}"]


def _number(seed: list[int]) -> int:
    return seed[0] * 1_000_000 + seed[1]


def speed(seeds: list[list[int]]) -> Rows:
    yield ["Mean runs to a win", "Strop", *PEERS, "Best of them / Strop", "GrowthBook with covariate / Strop"]
    for name, rates, tasks, history, most in (
        ("60% to 65%, 50 tasks", [0.6, 0.65], 50, 0, 12_000),
        ("60% to 65%, 500 tasks, 2,500 earlier runs", [0.6, 0.65], 500, 2_500, 12_000),
        ("60% to 65%, 500 tasks", [0.6, 0.65], 500, 0, 12_000),
        ("80% to 85%, 50 tasks", [0.8, 0.85], 50, 0, 8_000),
        ("60% to 70%, new tasks", [0.6, 0.7], 0, 0, 4_000),
        ("60% to 65%, new tasks", [0.6, 0.65], 0, 0, 12_000),
    ):
        runs = []
        for seed in seeds:
            stream = Stream(seed, tasks)
            stream.fold(earlier := stream.draw(history, rates[:1]))
            stream.adjusted(earlier)
            _, arms, outcomes = drawn = stream.start().draw(most, rates)
            crossings = [rule(arms == 1, 1.0 * outcomes) for rule in PEERS.values()]
            crossings.append(peers.growthbook(arms == 1, stream.adjusted(drawn), tuning=1000))
            theirs = [crossed.argmax() + 1 if crossed.any() else most for crossed in crossings]
            runs.append([stream.fold(drawn, "experiment_won", experiment="e") or most, *theirs])
        ours, *plain, adjusted = np.mean(runs, axis=0)
        yield [name, *(f"{mean:,.0f}" for mean in (ours, *plain)), f"{min(plain) / ours:.2f}", f"{adjusted / ours:.2f}"]


def allocation(seeds: list[list[int]]) -> Rows:
    yield ["Five strategies, one 5 points better", "Mean runs to a win", "Wrong winner"]
    for name in "fixed", "adaptive":
        runs, wrong = [], []
        for seed in seeds:
            stream = Stream(seed).start("abcde", allocation=name)
            experiment, won = stream.agent.learner(Experiments).state.experiments["e"], None
            tasks, draws, luck = stream.rng.integers(50, size=20_000), *stream.rng.random((2, 20_000))
            chances = np.array([task_rates(stream.ease, rate) for rate in (0.6, 0.6, 0.6, 0.6, 0.65)])
            while not won and not experiment.result and stream.runs < 20_000:
                part, weights = slice(stream.runs, stream.runs + 20), experiment.weights
                arms = np.searchsorted(np.cumsum([weights.get(arm, 0) for arm in "abcd"]), draws[part], side="right")
                drawn = tasks[part], arms, luck[part] < chances[arms, tasks[part]]
                won = stream.fold(drawn, "experiment_won", experiment="e", weights=weights)
            runs.append(stream.runs if won else 20_000)
            wrong.append(won and stream.last.strategy != "e")
        yield [name, f"{np.mean(runs):,.0f}", share(wrong)]


def gate(seeds: list[list[int]]) -> Rows:
    yield ["With auto-apply on, up to 3,000 runs", "Applied"]
    for name, rates, confounded in (
        ("65% to 90%", [0.65, 0.9], False),
        ("55% to 80%: exactly at the floor", [0.55, 0.8], False),
        ("55% to 78%", [0.55, 0.78], False),
        ("55% to 75%", [0.55, 0.75], False),
        ("82% to 82%", [0.82, 0.82], False),
        ("82% to 82%, the challenger given 70% of the easier tasks", [0.82, 0.82], True),
    ):
        applied = []
        for seed in seeds:
            stream = Stream(seed, auto_apply=True).start()
            tilt = np.where(stream.ease > np.median(stream.ease), 0.7, 0.3)
            drawn = stream.draw(3_000, rates, np.stack([1 - tilt, tilt], axis=1) if confounded else None)
            applied.append(stream.fold(drawn, "strategy_applied", experiment="e"))
        yield [name, share(applied)]


def guard(seeds: list[list[int]]) -> Rows:
    yield ["After a 90% strategy is applied", "Rolled back", "Median runs"]
    for name, rate, runs in (
        ("no change for 20,000 runs", 0.9, 18_000),
        ("a fall of 40 points", 0.5, 2_000),
        ("a fall of 15 points", 0.75, 2_000),
        ("a fall of 8 points", 0.82, 2_000),
    ):
        delays = []
        for seed in seeds:
            stream = Stream(seed, auto_apply=True).start()
            if not stream.fold(stream.draw(2_000, [0.65, 0.9]), "strategy_applied", experiment="e"):
                continue
            early = stream.fold(stream.draw(2_000, [0.9, 0.9], [0, 1]), "strategy_rolled_back")
            delays.append(early or stream.fold(stream.draw(runs, [rate, rate], [0, 1]), "strategy_rolled_back"))
        caught = [delay for delay in delays if delay]
        yield [name, share(delays), f"{np.median(caught):,.0f}" if caught and rate < 0.9 else "-"]


def cost(seeds: list[list[int]]) -> Rows:
    yield ["One agent, 500 tasks, with durations", "CPU microseconds a run"]
    tasks, arms, outcomes = Stream(seeds[0], 500).draw(100_000, [0.6, 0.6])
    runs = [
        Run("agent", success, str(n), str(task), "ab"[arm], experiment="e", duration_ms=n % 900 + 100.0, cost_usd=0.01)
        for n, (task, arm, success) in enumerate(zip(tasks.tolist(), arms.tolist(), outcomes.tolist(), strict=True))
    ]

    def microseconds(learners: tuple[Any, ...], live: bool) -> float:
        registry.LEARNERS = learners
        stream = Stream(seeds[0], tie_margin=0, min_confidence=0.9999)
        agent, started = (stream.start() if live else stream).agent, time.process_time()
        for start in range(0, len(runs), BATCH):
            agent.learn(Selection.of(runs[start : start + BATCH]))
        return 1e6 * (time.process_time() - started) / len(runs)

    bare = min(microseconds((), False) for _ in range(3))
    for name, live in ("no live experiment", False), ("in an experiment", True):
        yield [name, f"{min(microseconds((Experiments,), live) for _ in range(3)) - bare:.1f}"]


def main() -> None:
    tables = {
        table.__name__: table for table in (false_wins, hard_cases, speed, allocation, gate, guard, retrials, cost)
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--streams", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("tables", nargs="*", default=list(tables))
    arguments = parser.parse_args()
    registry.LEARNERS = (Experiments,)
    for name in arguments.tables:
        for number, row in enumerate(tables[name]([[arguments.seed, n] for n in range(arguments.streams)])):
            print(f"| {' | '.join(row)} |" + f"\n|{'---|' * len(row)}" * (number == 0), flush=True)
        print()


if __name__ == "__main__":
    main()
