"""Seeded traffic in several shapes. The usual one is a fleet in experiments, with error text on every failure."""

import json
import random
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

Fields = dict[str, Any]

_START = datetime(2026, 6, 1, tzinfo=UTC)
_RUNS_A_REVISION, _RUNS_A_BUILD = 50_000, 10_000
_ERRORS = (
    "ReadTimeout: the sandbox did not reply within {big}ms",
    "OverloadedError: status 529 for request msg_{big:x}, back off {small}s",
    "SchemaError: 'rows.{small}.total' should be a decimal, found 'unknown {big}'",
    "BrokenPipeError: [Errno 32] node-{small} hung up with {big} bytes unsent",
    "Traceback (most recent call last):\n  File \"/opt/bot/route.py\", line {small}, in pick\nIndexError: 'hop_{big}'",
)
_WORDS = ["plan", "call", "parse", "merge", "retry", "fetch", "rank", "draft", "check", "store", "route", "index"]


@dataclass(frozen=True)
class Shape:
    agents: int = 20
    # 0 for tasks that never repeat.
    tasks: int = 500
    randomised: bool = True
    long_tracebacks: bool = False
    # Each run's score follows it as an event.
    scored: bool = False
    # Runs are tests in CI builds.
    tests: bool = False


USUAL = Shape()


def _traceback(rng: random.Random) -> str:
    frames = [
        f'  File "/opt/bot/{rng.choice(_WORDS)}/{rng.choice(_WORDS)}.py", line {rng.randrange(900)}, '
        f"in {rng.choice(_WORDS)}_{rng.choice(_WORDS)}\n    value = self.{rng.choice(_WORDS)}(request, context)\n"
        for _ in range(30)
    ]
    return f"Traceback (most recent call last):\n{''.join(frames)}RuntimeError: {' '.join(rng.sample(_WORDS, 6))}"


def steering(shape: Shape) -> Iterator[Fields]:
    for number in range(shape.agents if shape.randomised else 0):
        yield {"type": "policy_set", "agent": f"agent-{number}", "auto_apply": True}
        arms = {"experiment": "trial", "baseline": "a", "strategies": ["a", "b"]}
        yield {"type": "experiment_started", "agent": f"agent-{number}", **arms}


def runs(count: int, shape: Shape = USUAL, seed: int = 7) -> Iterator[Fields]:
    """One run in five fails. For every fourth agent, strategy b is 15 points better."""
    rng = random.Random(seed)
    success_rates = [rng.betavariate(4, 1) for _ in range(shape.tasks or 500)]
    for number in range(count):
        agent, task, is_b = rng.randrange(shape.agents), rng.randrange(len(success_rates)), rng.random() < 0.5
        rate = 0 if shape.long_tracebacks else success_rates[task] + (0.15 if is_b and agent % 4 == 0 else 0)
        run = {
            "run_id": rng.randbytes(12).hex(),
            "agent": f"agent-{agent}",
            "task": f"task-{task if shape.tasks else number}",
            "strategy": "b" if is_b else "a",
            "success": rng.random() < rate,
            "duration_ms": round(rng.lognormvariate(7, 0.6)),
            "cost_usd": round(rng.uniform(0, 0.05), 5),
            "tokens": rng.randrange(200, 9_000),
            "revision": f"build-{number // _RUNS_A_REVISION}",
            "timestamp": (_START + timedelta(seconds=number // 4)).isoformat(),
            "context": {"plan": rng.choice(("free", "team"))},
        }
        if shape.randomised:
            run["experiment"] = "trial"
        if shape.tests:
            run |= {"source": "ci", "context": {"build": str(number // _RUNS_A_BUILD)}}
        if shape.long_tracebacks:
            run["error"] = _traceback(rng)
        elif not run["success"]:
            run["error"] = rng.choice(_ERRORS).format(big=rng.randrange(10**6), small=rng.randrange(90))
        yield run
        if shape.scored:
            yield {"type": "run_scored", "agent": run["agent"], "run_id": run["run_id"], "score": rng.random()}


def events(count: int, shape: Shape = USUAL, seed: int = 7) -> Iterator[Fields]:
    yield from steering(shape)
    yield from runs(count, shape, seed)


def events_file(folder: Path, count: int, shape: Shape = USUAL) -> Path:
    """The events as JSON Lines, written on first use."""
    path = folder / f"{count}-{'-'.join(map(str, astuple(shape)))}.jsonl"
    if not path.exists():
        with path.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(event) + "\n" for event in events(count, shape))
    return path
