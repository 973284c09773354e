"""A small fleet's seeded traffic, which leads every learner to decide something."""

import random
from datetime import UTC, datetime, timedelta

ERRORS = (
    "TimeoutError: tool 'search' gave no answer in {n} ms",
    "HTTP 429 from the model, retry after {n} s",
    'Traceback (most recent call last):\n  File "/app/steps.py", line {n}, in parse\nValueError: bad date {n}',
)
START = datetime(2026, 3, 1, tzinfo=UTC)


def steering(agents):
    for agent in agents:
        yield {"type": "policy_set", "agent": agent, "auto_apply": True}
        yield {
            "type": "experiment_started",
            "agent": agent,
            "experiment": "e",
            "baseline": "old",
            "strategies": ["old", "new"],
            "allocation": "fixed",
        }


def runs(count, agents, seed=1):
    """Strategy "new" succeeds 95% of the time, and "old" 70%."""
    rng = random.Random(seed)
    for number in range(count):
        strategy = rng.choice(("old", "new"))
        success = rng.random() < {"old": 0.7, "new": 0.95}[strategy]
        run = {
            "run_id": f"r{seed}-{number}",
            "agent": rng.choice(agents),
            "task": f"task-{rng.randrange(30)}",
            "strategy": strategy,
            "experiment": "e",
            "success": success,
            "duration_ms": round(rng.lognormvariate(6, 0.5)),
            "cost_usd": round(rng.random() / 50, 5),
            "revision": f"v{number // 1000}",
            "timestamp": (START + timedelta(seconds=number)).isoformat(),
            "context": {"tier": rng.choice(("free", "pro")), "region": "eu"},
        }
        yield run if success else run | {"error": rng.choice(ERRORS).format(n=rng.randrange(1, 99))}


def fleet(count, agents=4, seed=1):
    names = [f"agent-{number}" for number in range(agents)]
    return [*steering(names), *runs(count, names, seed)]
