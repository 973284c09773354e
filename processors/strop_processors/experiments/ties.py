"""Which of several equally good strategies to prefer."""

from typing import NamedTuple

from strop_processors.experiments.arm import Arm

_MEASURES = {"cost_usd": "cost", "tokens": "tokens", "duration_ms": "duration"}


class Cheapest(NamedTuple):
    strategy: str
    measure: str | None
    # As a share of the baseline's mean.
    saving: float
    words: str


def cheapest(baseline: Arm, challengers: list[Arm]) -> Cheapest:
    """By cost, else tokens, else duration: the first that all of them report and that tells them apart."""
    for measure, noun in _MEASURES.items():
        means = {arm.name: mean for arm in (baseline, *challengers) if (mean := arm.mean(measure)) is not None}
        if len(means) > len(challengers) and max(means.values()) > min(means.values()):
            name, next_best = sorted(means, key=means.__getitem__)[:2]
            other = next_best if name == baseline.name else baseline.name
            less = 1.0 - means[name] / means[other] if means[other] else 0.0
            words = f"{name} is the cheaper, {less:.1%} below {other} in {noun}"
            return Cheapest(name, measure, 0.0 if name == baseline.name else less, words)
    return Cheapest(baseline.name, None, 0.0, f"nothing shows one to be cheaper, so {baseline.name} stays")
