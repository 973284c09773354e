"""Seeded traffic that was not randomised, and ticks."""

import random
from datetime import timedelta

from tests.support.traffic import START


def tick(days=0.0, **fields):
    return {"type": "tick", "timestamp": (START + timedelta(days=days)).isoformat(), **fields}


def steady(count, failing_every=0, **fields):
    """Every Nth run fails."""
    return [{"success": not failing_every or bool((number + 1) % failing_every), **fields} for number in range(count)]


def ordinary(count, gains, seed=1, tasks=range(50), **fields):
    """Task 0 is the hardest and task 49 the easiest. A gain is a number, or one for each tier."""
    rng, runs = random.Random(seed), []
    for _ in range(count):
        strategy, task, tier = rng.choice(list(gains)), rng.choice(tasks), rng.choice(("free", "pro"))
        gain = gains[strategy][tier] if isinstance(gains[strategy], dict) else gains[strategy]
        success = rng.random() < 0.15 + task % 50 / 100 + gain
        runs.append({"task": f"t{task}", "strategy": strategy, "success": success, "context": {"tier": tier}} | fields)
    return runs


# "b" is the better for the tier "pro" only, and "a" the better overall.
BY_TIER = {"a": {"free": 0.35, "pro": 0.1}, "b": {"free": -0.15, "pro": 0.3}}
