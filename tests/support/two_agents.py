"""A small store on which every operation has something to say. All that an agent's runs hold names that agent."""

import random
from datetime import UTC, datetime, timedelta

AGENTS = ("shop", "payroll")


def history(agent):
    rng = random.Random(1)
    old, new = f"{agent}-old", f"{agent}-new"
    yield {"type": "experiment_started", "experiment": f"{agent}-trial", "baseline": old, "strategies": [old, new]}
    for number in range(700):
        is_drawn, has_fallen = number < 400, number >= 600
        strategy = rng.choice((old, new)) if is_drawn else old
        success = rng.random() < (0.05 if has_fallen else 0.6 if strategy == old else 0.98)
        yield {
            "run_id": f"{agent}-{number}",
            "task": f"{agent}-task-{number % 10}",
            "strategy": strategy,
            "success": success,
            "error": None if success else f"TimeoutError: {agent} got no answer in {number} ms",
            "cost_usd": 0.01,
            "revision": f"{agent}-v{1 + has_fallen}",
            "context": {"tier": rng.choice(("free", "pro")), "site": f"{agent}-{rng.choice('ab')}"},
            "timestamp": (datetime(2026, 3, 1, tzinfo=UTC) + timedelta(minutes=number)).isoformat(),
        } | ({"experiment": f"{agent}-trial", "weights": {old: 0.5, new: 0.5}} if is_drawn else {})
    for build, outcomes in enumerate(["P", "FP", "P", "P", "FP", "P", "FP", "P", "FP", "P"]):
        for outcome in outcomes:
            error = f"ConnectionResetError: {agent} lost its database" if outcome == "F" else None
            test = {"task": f"{agent}-test", "source": "ci", "context": {"build": str(build)}}
            yield test | {"success": not error, "error": error, "revision": f"{agent}-v2"}
    yield {"run_id": f"{agent}-failed", "success": False, "error": f"AssertionError: {agent} is wrong"}
    for text in ("Retry once", "Ask first"):
        yield {"type": "lesson_suggested", "text": f"{text} in {agent}.", "run_ids": [f"{agent}-failed"]}
    yield {"success": f"perhaps {agent}"}


def fill(server):
    """Through the server, as its operator. Returns that token."""
    token = server.token("operator", "maria")
    events = [event | {"agent": agent} for agent in AGENTS for event in history(agent)]
    receipt = server.post("/v1/events", json=events, headers={"authorization": f"Bearer {token}"}).json()
    assert len(receipt["rejected"]) == len(AGENTS), receipt
    server.store.learn()
    return token
