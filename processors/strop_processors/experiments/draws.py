"""What the weights that a run logged mean for each comparison."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from strop_processors.experiments.arm import Arm
from strop_processors.outcomes.bet import stake_and_exposure


class Side(Struct, gc=False):
    """A draw's part in the comparison of one challenger with the baseline."""

    challenger: Arm
    stake: float
    exposure: float
    excess: float
    variance: float


class Draw(Struct, gc=False):
    """A challenger's run takes part in one comparison, and the baseline's in all."""

    arm: Arm
    sides: list[Side]


def draws_of(weights: Mapping[str, float], baseline: Arm, challengers: Sequence[Arm]) -> dict[str, Draw]:
    """By strategy, for those that the weights could have drawn. Only ratios of weights matter."""
    draws = {arm.name: Draw(arm, []) for arm in (baseline, *challengers) if weights.get(arm.name)}
    if baseline.name in draws:
        for challenger in challengers:
            if challenger.name in draws and challenger.in_play:
                chance = weights[challenger.name] / (weights[challenger.name] + weights[baseline.name])
                for arm, treated in ((baseline, False), (challenger, True)):
                    stake, exposure = stake_and_exposure(treated, chance)
                    side = Side(challenger, stake, exposure, treated - chance, chance * (1.0 - chance))
                    draws[arm.name].sides.append(side)
    return draws
