"""Other stopping rules, written from their formulas. Each says for every run whether it names the challenger."""

import numpy as np

_RUNS_PER_ARM = 10


def z_scores(treated, outcomes):
    """Welch's statistic after each run."""
    arms = np.stack([~treated, treated])
    runs = arms.cumsum(axis=1)
    means = (arms * outcomes).cumsum(axis=1) / np.maximum(runs, 1)
    spreads = (arms * outcomes**2).cumsum(axis=1) / np.maximum(runs, 1) - means**2
    variance = (spreads / np.maximum(runs - 1, 1)).sum(axis=0)
    usable = (runs >= _RUNS_PER_ARM).all(axis=0) & (variance > 0)
    return usable * (means[1] - means[0]) / np.sqrt(np.where(usable, variance, 1))


def peeked_z_test(treated, outcomes, min_sample=100):
    """A one-sided test at the 10% level, repeated after every run."""
    return (z_scores(treated, outcomes) > 1.2816) & (np.arange(1, len(treated) + 1) >= min_sample)


def growthbook(treated, outcomes, tuning=5000, alpha=0.2):
    """The asymptotic confidence sequence of GrowthBook's sequential test. It is two-sided, so 10% a side."""
    spread = np.arange(1, len(treated) + 1) / tuning * (np.log(1 - 2 * np.log(alpha)) - 2 * np.log(alpha))
    return z_scores(treated, outcomes) > np.sqrt((1 + 1 / spread) * np.log((1 + spread) / alpha**2))


def tensorzero(treated, outcomes, delta=0.2):
    """The likelihood-ratio rule of TensorZero's track-and-stop, which may name either strategy."""
    runs = np.arange(1, len(treated) + 1)
    z = z_scores(treated, outcomes)
    return (z > 0) & (z**2 / 2 > np.log((1 + np.log(runs)) / delta))
