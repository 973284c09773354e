"""An experiment's runs, turned into evidence."""

from collections import deque
from collections.abc import Mapping

from strop_processors.experiments.arm import Arm
from strop_processors.experiments.draws import Draw, draws_of
from strop_processors.experiments.plan import Plan
from strop_processors.experiments.units import SeenKeys, Unit
from strop_processors.outcomes.bet import Bet
from strop_processors.recent_runs import WHOLE_RUNS, newest
from strop_schemas.run import CI_SOURCE, Assignment, Run
from strop_schemas.strategies import Config

# A sticky key gathers its runs until at least this many more runs of the experiment have arrived.
KEY_WINDOW = 100
# As many as the agent ever remembers whole: a run that it remembers and a sample does not was never counted.
UNITS = 2 * WHOLE_RUNS


class Sample:
    """Feeds each arm's counts and bets, and keeps the recent units so that a correction can swap their terms."""

    def __init__(self, plan: Plan, configs: Mapping[str, Config]) -> None:
        self.plan = plan
        self.arms = {
            name: Arm(name, configs.get(name, {}), "baseline" if name == plan.baseline else "testing")
            for name in plan.strategies
        }
        self.baseline = self.arms[plan.baseline]
        self.challengers = [arm for arm in self.arms.values() if arm is not self.baseline]
        self.usual_bonus = plan.bonus()
        self.by_score = plan.outcome == "score"
        self.runs = self.ci_runs = self.unusable_runs = 0
        # Units that are evidence, and settled ones that still wait for a score.
        self.size = self.unscored = 0
        self.window = plan.settle_runs
        self.settling: deque[tuple[int, str | None, Unit]] = deque()
        self.open_keys: dict[str, Unit] = {}
        self.seen_keys: SeenKeys | None = None
        self.units: dict[str, Unit] = {}
        self.forgot_units = False
        self.reset_draws()

    def reset_draws(self) -> None:
        """Call it when an arm leaves play."""
        declared = self.plan.split if self.plan.allocation == "fixed" else {}
        self._declared_draws = draws_of(declared, self.baseline, self.challengers)
        self._logged_weights: dict[str, float] = {}
        self._logged_draws: dict[str, Draw] = {}

    def add(self, run: Run, drawn: Run | Assignment, expected: float, mean: float, bonus: float) -> Draw | None:
        """Count a run; None if it is no evidence. `expected` is for its task, and `mean` for any task."""
        draw = self._draw(drawn)
        if draw is None:
            self.unusable_runs += 1
            return None
        self.runs += 1
        arm = draw.arm
        arm.runs += 1
        if run.duration_ms is not None:
            arm.duration_ms.update(run.duration_ms)
        if run.cost_usd is not None:
            arm.cost_usd.update(run.cost_usd)
        elif run.tokens is not None:
            arm.tokens.update(run.tokens)
        if run.source is not None and run.source == CI_SOURCE:
            self.ci_runs += 1

        if drawn.sticky_key is not None and not self._is_new_key(drawn.sticky_key):
            self._join_key(run, drawn.sticky_key, arm, bonus)
        else:
            success = 1.0 if run.success else 0.0
            outcome = self.outcome_of(run) if self.by_score else success
            if outcome is None:
                unit = Unit(draw, expected, bonus, success, 0, 0.0, 0.0)
            else:
                unit = Unit(draw, expected, bonus, success, 1, outcome, outcome * bonus)
            self.units[run.run_id] = unit
            ease = expected - mean
            for side in draw.sides:
                split, mix = side.challenger.split, side.challenger.mix
                split.excess += side.excess
                split.variance += side.variance
                mix.excess += side.excess * ease
                mix.variance += side.variance * ease * ease
            if not self.window:
                self._settle(unit)
                return draw
            self.settling.append((self.runs + self.window, drawn.sticky_key, unit))
            if drawn.sticky_key is not None:
                self.open_keys[drawn.sticky_key] = unit
        return self._settle_oldest()

    def outcome_of(self, run: Run) -> float | None:
        """None while a success waits for its score. A failure without one counts as 0, so crashes are never lost."""
        if not self.by_score:
            return float(run.success)
        return run.score if run.score is not None or run.success else 0.0

    def correct(self, before: Run, after: Run, drawn: Run | Assignment, expected: float | None) -> Draw | None:
        """Swap a run's terms; None if no evidence rests on it. `expected` is given for an old run."""
        unit = self.units.get(before.run_id)
        if unit is None and expected is not None and self.forgot_units and drawn.sticky_key is None:
            unit = self._rebuilt_unit(before, drawn, expected)
        if unit is None:
            return None
        settled, bonus = unit.settled, unit.bonus_of(before.run_id)
        if settled:
            self._settle(unit, -1)
        unit.change(before.success, self.outcome_of(before), bonus, -1)
        unit.change(after.success, self.outcome_of(after), bonus, 1)
        if not settled:
            return None
        self._settle(unit)
        return unit.draw

    def forget_old_units(self) -> None:
        if len(self.units) > UNITS + UNITS // 2:
            self.units, self.forgot_units = newest(self.units, UNITS), True

    def close_to_corrections(self) -> None:
        self.units, self.forgot_units = {}, False

    def footprint(self) -> int:
        return 2_000 * len(self.arms) + 260 * len(self.units) + (len(self.seen_keys.bits) if self.seen_keys else 0)

    def _draw(self, drawn: Run | Assignment) -> Draw | None:
        weights = drawn.weights
        if weights is None:
            return self._declared_draws.get(drawn.strategy or "")
        if weights != self._logged_weights:
            self._logged_weights, self._logged_draws = weights, draws_of(weights, self.baseline, self.challengers)
        return self._logged_draws.get(drawn.strategy or "")

    def _is_new_key(self, key: str) -> bool:
        if self.seen_keys is None:
            self.seen_keys, self.window = SeenKeys(), max(self.window, KEY_WINDOW)
        return self.seen_keys.add(key)

    def _join_key(self, run: Run, key: str, arm: Arm, bonus: float) -> None:
        unit = self.open_keys.get(key)
        if unit is not None and unit.draw.arm is arm:
            self.units[run.run_id] = unit
            unit.runs += 1
            unit.change(run.success, self.outcome_of(run), bonus, 1)
            unit.later_bonuses = unit.later_bonuses or {}
            unit.later_bonuses[run.run_id] = bonus

    def _settle_oldest(self) -> Draw | None:
        if not self.settling or self.settling[0][0] > self.runs:
            return None
        _, key, unit = self.settling.popleft()
        if key is not None:
            del self.open_keys[key]
        self._settle(unit)
        return unit.draw

    def _settle(self, unit: Unit, sign: int = 1) -> None:
        """Make the unit evidence, or with sign -1 take it back."""
        unit.settled = True
        arm, judged = unit.draw.arm, unit.judged
        arm.settled += sign
        arm.successes += sign * unit.successes / unit.runs
        if not judged:
            self.unscored += sign
            return
        self.size += sign
        outcome = unit.outcomes / judged - unit.expected
        score = unit.scores / judged - unit.expected * self.usual_bonus
        enter = Bet.add if sign > 0 else Bet.remove
        for side in unit.draw.sides:
            enter(side.challenger.outcome, side.stake * outcome, side.exposure)
            enter(side.challenger.score, side.stake * score, side.exposure)

    def _rebuilt_unit(self, run: Run, drawn: Run | Assignment, expected: float) -> Unit | None:
        """The change in the outcome is exact. The prediction is today's, and the bonus the usual one."""
        draw = self._draw(drawn)
        if draw is None:
            return None
        unit = Unit(draw, expected, self.usual_bonus, 0.0, 0, 0.0, 0.0, settled=True)
        unit.change(run.success, self.outcome_of(run), unit.bonus, 1)
        return unit
