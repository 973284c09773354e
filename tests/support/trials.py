"""Simulated experiments: tasks of very unequal difficulty, and strategies with known success rates."""

import random

import msgspec
import numpy as np

from strop.client import assignment
from strop.client.assignment import Strategies
from tests.support.folding import Folding

AUTO_APPLY = {"type": "policy_set", "auto_apply": True}
TICK = {"type": "tick", "timestamp": "2026-01-01T00:00:00Z"}


def started(*strategies, experiment="e", **fields):
    names = list(strategies or "ab")
    return {"type": "experiment_started", "experiment": experiment, "baseline": names[0], "strategies": names} | fields


def verdict(word, strategy="b", experiment="e", **fields):
    return {"type": f"proposal_{word}", "experiment": experiment, "strategy": strategy} | fields


def task_rates(ease, mean):
    """Each task's chance of success, shifted on the logit scale until they average `mean`."""
    low, high = -15.0, 15.0
    for _ in range(30):
        shift = (low + high) / 2
        rates = 1 / (1 + np.exp(-ease - shift))
        low, high = (shift, high) if rates.mean() < mean else (low, shift)
    return rates.tolist()


class Trial(Folding):
    """One agent's fold, with a source of runs. Every event is kept in `events`."""

    def __init__(self, *events, seed=1, tasks=50):
        self.events, self.runs_made = [], 0
        self.rng = random.Random(seed)
        self.ease = np.random.default_rng(seed).normal(0, 2.5, tasks)
        super().__init__(events)

    def feed(self, events):
        self.events += events
        return super().feed(events)

    def send(self, *events):
        return self.feed(events)

    def make(self, count, rates, share=None, experiment="e", **fields):
        """Runs of strategies with these success rates. `share`, and any field, may be a function of the run."""
        by_task, runs = {name: task_rates(self.ease, rate) for name, rate in rates.items()}, []
        for _ in range(count):
            self.runs_made += 1
            task = self.rng.randrange(len(self.ease))
            shares = share(self.ease[task]) if callable(share) else share or dict.fromkeys(rates, 1)
            (strategy,) = self.rng.choices(list(shares), list(shares.values()))
            run = {"run_id": f"r{self.runs_made}", "task": f"t{task}", "strategy": strategy, "experiment": experiment}
            run["success"] = self.rng.random() < by_task[strategy][task]
            runs.append(run | {name: value(run) if callable(value) else value for name, value in fields.items()})
        return runs

    def run(self, count, rates, **options):
        return self.feed(self.make(count, rates, **options))

    def kinds(self):
        """Of the decisions about strategies."""
        return [decision.kind for decision in self.decisions if decision.experiment]

    def row(self, experiment="e"):
        return self.reports("experiment")[experiment]

    def arm(self, strategy, experiment="e"):
        return next(arm for arm in self.row(experiment)["arms"] if arm["strategy"] == strategy)

    def serves(self, slot="default"):
        """The slot's state as a client would read it."""
        states = [it.evidence["slot_state"] for it in self.decisions if "slot_state" in it.evidence]
        return [state for state in states if state["slot"] == slot][-1]


class Loop(Trial):
    """An agent that does as it is told: each run draws through the client's own code, from the decisions so far."""

    def __init__(self, *events, **options):
        self.strategies, self.heard, self.served = Strategies(), 0, []
        super().__init__(*events, **options)

    def follow(self, count, rates, batch=25, context=None, key=None, **fields):
        """`rates` is by strategy, or a function of the context that gives that. The rest may be functions."""
        assignment.draw_random.seed(self.rng.random())
        by_task = {}
        for start in range(0, count, batch):
            for decision in self.decisions[self.heard :]:
                self.strategies.hear(decision)
            self.heard, runs = len(self.decisions), []
            for _ in range(min(batch, count - start)):
                self.runs_made += 1
                task, given = self.rng.randrange(len(self.ease)), context and context()
                drawn = msgspec.to_builtins(self.strategies.assign(key=key and key(), context=given))
                drawn.pop("config", None)
                rate = (rates(given) if callable(rates) else rates)[drawn["strategy"]]
                chances = by_task.get(rate) or by_task.setdefault(rate, task_rates(self.ease, rate))
                run = drawn | {"run_id": f"r{self.runs_made}", "task": f"t{task}", "context": given}
                run["success"] = self.rng.random() < chances[task]
                runs.append(run | {name: value(run) if callable(value) else value for name, value in fields.items()})
            self.served += [run["strategy"] for run in runs]
            self.feed(runs)
        return self

    def priced(self, spread=0.5, **means):
        """A field that varies about each strategy's mean."""
        return lambda run: means[run["strategy"]] * self.rng.lognormvariate(-(spread**2) / 2, spread)
