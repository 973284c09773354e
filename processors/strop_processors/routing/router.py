"""Explores strategies by context, and puts forward one table at a time for a trial."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from msgspec import Struct

from strop_processors.routing.choice import Candidate, Choice, merged
from strop_processors.routing.keys import WARM_UP, Key
from strop_processors.routing.model import Cell, Floats, Prediction, Tally, predict
from strop_processors.routing.outlook import Outlook
from strop_schemas.routing import Condition, Route, Split, Table, matches

MOST_CELLS = 256
MOST_TRIALS = 8
_FIRST_REVIEW, _REVIEW_GROWTH = 5 * WARM_UP, 1.08
# As shares of the margin: the predicted loss that one table may add, that all may reach, and the standard error at
# which a prediction is worth a trial. The rest of the margin is what lets a trial end.
_LOSS_A_TABLE, _LOSS_IN_ALL, _PRECISION = 0.19, 0.43, 0.39
_FINE_PRECISION, _HOPELESS_LOSS = 0.28, 0.6
_LEAST_SAVING, _LEAST_GAIN = 0.03, 0.01
_LEAST_MARGIN = 0.005


class CellTallies(Struct, array_like=True):
    levels: Cell
    runs: int
    # Each by strategy.
    outcomes: list[Tally]
    costs: list[Tally]
    durations: list[Tally]


class Forecast(Struct):
    """What the runs that chose a route predict of it. They prove nothing. Pairs are the route's and the baseline's."""

    share: float
    runs: int
    outcome: tuple[float, float]
    cost: tuple[float, float] | None
    duration: tuple[float, float] | None


class Trial(Struct):
    """A frozen table, to be tested on fresh runs against what serves."""

    number: int
    table: Table
    forecasts: list[Forecast]
    # What is left of the margin after the serving table's likely loss, so that losses do not add up past it.
    margin: float

    @property
    def claims(self) -> int:
        """The trial may be wrong with 1 / claims of the stated chance. Over all trials these add up to less than 1."""
        return self.number * (self.number + 1)


class Router(Struct):
    """While `trial` is None, runs are drawn by `splits`. `strategies` begins with the baseline."""

    keys: list[Key]
    strategies: list[str]
    goal: Literal["score", "cost", "speed"]
    serving: Table
    splits: list[Split]
    trial: Trial | None = None
    trials: int = 0
    # Why nothing more will be tried.
    ended: str | None = None
    runs: int = 0
    cells: dict[str, CellTallies] = {}
    next_review: int = _FIRST_REVIEW

    @classmethod
    def start(cls, keys: list[str], strategies: list[str], goal: Literal["score", "cost", "speed"]) -> "Router":
        everywhere = Split({}, dict.fromkeys(strategies, 1 / len(strategies)))
        return cls([Key(name) for name in keys], strategies, goal, Table([], strategies[0]), [everywhere])

    def learn(
        self,
        context: Mapping[str, str] | None,
        strategy: str | None,
        chance: float,
        outcome: float | None,
        cost: float | None,
        duration: float | None,
    ) -> bool:
        """Give it every run of the slot, with a chance of 1 where nothing was drawn. True when `review` is due."""
        self.runs += 1
        levels = [key.observe(context.get(key.name) if context else None) for key in self.keys]
        if None not in levels and (cell := self._cell(levels)):
            cell.runs += 1
            for tallies, value in ((cell.outcomes, outcome), (cell.costs, cost), (cell.durations, duration)):
                self._add(tallies, strategy, chance, value)
        return self.runs >= self.next_review and not self.ended

    def learn_outcome(
        self, context: Mapping[str, str] | None, strategy: str | None, chance: float, outcome: float
    ) -> None:
        """For a run that was learned before its score came."""
        levels = [key.level(context.get(key.name) if context else None) for key in self.keys]
        if cell := self.cells.get(str(levels)):
            self._add(cell.outcomes, strategy, chance, outcome)

    @property
    def blocker(self) -> str | None:
        """What the runs lack, without which no table can be learned."""
        if self.runs < _FIRST_REVIEW:
            return None
        for key in self.keys:
            if not key.levels and not key.edges:
                lack = "no value is common" if key.seen >= WARM_UP else f"only {key.seen:,} runs have a value"
                return f"{lack} for the context key {key.name!r}"
        if not self.cells:
            return "no run has all of the context keys"
        measures = {"score": "outcomes", "cost": "costs", "speed": "durations"}
        for measure in dict.fromkeys(("outcomes", measures[self.goal])):
            for at, name in enumerate(self.strategies):
                if not any(getattr(cell, measure)[at].weight for cell in self.cells.values()):
                    return f"no randomised run of {name} has a known {measure.removesuffix('s')}"
        return None

    def review(self, margin: float) -> None:
        """May change `splits`, start a `trial`, give up a hopeless one, or set `ended`."""
        self.next_review = int(self.runs * _REVIEW_GROWTH)
        if self.blocker:
            return
        cells = list(self.cells.values())
        outlook, costs, durations = self._outlook(cells)
        serving = self._choice_of(self.serving, outlook)
        if self.trial:
            if not self._is_hopeless(self.trial, outlook, serving):
                return
            self.end_trial(won=False)
        spent = max(0.0, outlook.loss(serving, outlook.baseline))
        allowed = min(spent + _LOSS_A_TABLE * margin, _LOSS_IN_ALL * margin)
        # Once a table serves, only trials explore: other draws would add a loss that nothing has tested.
        doubt = 0.0 if self.serving.routes else self._explore(outlook, allowed)
        candidate = outlook.best(allowed)
        if self.trials == MOST_TRIALS:
            self.ended = f"{MOST_TRIALS} tables have been tried"
        elif self._is_worth_a_trial(candidate.choice, outlook, serving, doubt, margin):
            self.trials += 1
            routes = [Route(when, self.strategies[at]) for when, at in candidate.routes]
            forecasts = self._forecasts(candidate, outlook, costs, durations)
            unsure = outlook.error(serving, outlook.baseline)
            left = round(max(margin - spent - unsure, min(margin, _LEAST_MARGIN)), 4)
            self.trial = Trial(self.trials, Table(routes, self.strategies[0]), forecasts, left)
        elif doubt < _LEAST_GAIN / 5:
            self.ended = "no better table is in sight"

    def end_trial(self, won: bool) -> None:
        """`won` says that its table now serves. Then `review` is due: it starts the next trial, or ends."""
        assert self.trial
        if won:
            self.serving, self.splits = self.trial.table, []
        self.trial, self.next_review = None, self.runs if won else self.next_review

    def _add(self, tallies: list[Tally], strategy: str | None, chance: float, value: float | None) -> None:
        if value is not None and 0 < chance < 1 and strategy in self.strategies:
            tallies[self.strategies.index(strategy)].add(value, 1 / chance)

    def _cell(self, levels: list[int | None]) -> CellTallies | None:
        name = str(levels)
        if name not in self.cells and len(self.cells) < MOST_CELLS:
            tallies = ([Tally() for _ in self.strategies] for _ in range(3))
            self.cells[name] = CellTallies(tuple(level or 0 for level in levels), 0, *tallies)
        return self.cells.get(name)

    def _outlook(self, cells: list[CellTallies]) -> tuple[Outlook, Prediction, Prediction]:
        levels = [cell.levels for cell in cells]
        costs = predict(levels, [cell.costs for cell in cells], as_ratios=True)
        durations = predict(levels, [cell.durations for cell in cells], as_ratios=True)
        amount = {"score": None, "cost": costs.mean, "speed": durations.mean}[self.goal]
        shares = np.array([cell.runs for cell in cells]) / (self.runs - WARM_UP)
        outcome = predict(levels, [cell.outcomes for cell in cells])
        return Outlook(self.keys, levels, shares, outcome, amount), costs, durations

    def _examples(self, outlook: Outlook) -> list[dict[str, str]]:
        return [{key.name: key.example(at) for key, at in zip(self.keys, cell, strict=True)} for cell in outlook.cells]

    def _choice_of(self, table: Table, outlook: Outlook) -> Choice:
        return np.array([self.strategies.index(table.strategy_for(it)) for it in self._examples(outlook)], np.intp)

    def _is_hopeless(self, trial: Trial, outlook: Outlook, serving: Choice) -> bool:
        choice = self._choice_of(trial.table, outlook)
        bar = -_LEAST_GAIN / 2 if outlook.amount is None else _HOPELESS_LOSS * trial.margin
        return outlook.loss(choice, serving) > bar

    def _is_worth_a_trial(self, choice: Choice, outlook: Outlook, serving: Choice, doubt: float, margin: float) -> bool:
        benefit = outlook.benefit(choice, serving)
        if outlook.amount is None:
            return benefit > max(_LEAST_GAIN, 3 * outlook.error(choice, serving), 2 * doubt)
        slack = max(margin, _LEAST_MARGIN) - min(0.0, outlook.loss(choice, serving))
        if benefit <= _LEAST_SAVING or doubt >= _PRECISION * slack:
            return False
        # A trial ends the exploring. If bad luck may be hiding a far larger saving, find that out first.
        hopeful = outlook.best(outlook.loss(choice, outlook.baseline) + 2 * doubt).choice
        return doubt < _FINE_PRECISION * slack or 2 * benefit > outlook.benefit(hopeful, serving)

    def _explore(self, outlook: Outlook, allowed_loss: float) -> float:
        """Draw the baseline and the strategies that may yet beat it. Gives the doubt that is left."""
        contenders = outlook.contenders(allowed_loss)
        draws = {
            cell: tuple(name for name, is_in in zip(self.strategies[1:], row[1:], strict=True) if is_in)
            for cell, row in zip(outlook.cells, contenders, strict=True)
            if row[1:].any()
        }
        self.splits = [Split(when, self._weights(others)) for when, others in merged(self.keys, draws)]
        return outlook.doubt(contenders)

    def _weights(self, others: tuple[str, ...]) -> dict[str, float]:
        # Dunnett's square-root rule for comparing several strategies with one control.
        each = round(1 / (len(others) + len(others) ** 0.5), 4)
        return {self.strategies[0]: round(1 - each * len(others), 4), **dict.fromkeys(others, each)}

    def _forecasts(
        self, candidate: Candidate, outlook: Outlook, costs: Prediction, durations: Prediction
    ) -> list[Forecast]:
        examples = self._examples(outlook)

        def forecast(when: Condition, at: int) -> Forecast:
            inside = np.array([matches(when, example) for example in examples])
            shares = outlook.shares * inside

            def pair(means: Floats) -> tuple[float, float]:
                own, baseline = shares @ means[:, [at, 0]] / shares.sum()
                # Rounded, so that replay agrees on another machine.
                return float(f"{own:.4g}"), float(f"{baseline:.4g}")

            cost, duration = (
                pair(it.mean) if it.runs[:, [at, 0]].any(axis=0).all() else None for it in (costs, durations)
            )
            runs = round(float(outlook.outcome.runs[inside, at].sum()))
            return Forecast(round(float(shares.sum()), 4), runs, pair(outlook.outcome.mean), cost, duration)

        return [forecast(when, at) for when, at in candidate.routes]
