"""Accuracy of the flaky rules and model on histories that the model never saw, and the learners' cost a run.

python -m benchmarks.flaky [--real SEQUENCES.jsonl.gz] [--seed N]
"""

import argparse
import gc
import gzip
import json
import random
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import mean
from typing import Any

from strop_processors import registry
from strop_processors.convergence.learner import Convergence
from strop_processors.flaky.learner import Flaky
from strop_processors.fold import Fleet
from strop_schemas.json_codec import parse_fields
from strop_schemas.run import Run
from tests.support.histories import simulated_label

Label = dict[str, Any]

TRAINING_LABELS, TEST_LABELS = 2_000, 2_000
TIMED_RUNS = 500_000


def trained(labels: list[Label]) -> Fleet:
    """With the model as judge even if it has not earned that, so that it can be measured."""
    fleet = Fleet()
    fleet.fold([parse_fields(label, agent="a") for label in labels])
    changes = [decision.place for decision in fleet["a"].take_decisions() if decision.kind == "flaky_judge_changed"]
    state = fleet["a"].learner(Flaky).state
    print(f"\nAfter {len(labels):,} labels the {state.judge} would judge (changes at {changes}).")
    state.judge = "model"
    return fleet


def answers(fleet: Fleet, labels: list[Label]) -> list[bool]:
    """Whether each is judged rightly once logged run by run. A flaky task that is now also broken counts as flaky."""
    agent, right = fleet["a"], []
    state = agent.learner(Flaky).state
    threshold = agent.policy.flaky_model_confidence if state.judge == "model" else agent.policy.flaky_confidence
    for label in labels:
        task, revisions = f"held out {agent.place}", label.get("revisions")
        fleet.fold(
            [
                Run(
                    "a", letter == "P", f"{task}/{at}", task, revision=revisions[at] if revisions else None, source="ci"
                )
                for at, letter in enumerate(label["history"])
            ]
        )
        history = state.tasks[task].histories[0]
        flaky = history.verdict == "flaky" or history.confidence >= threshold
        right.append(flaky == label["flaky"])
    return right


def real_labels(path: Path) -> dict[str, list[Label]]:
    """Each line is a test: {"label": "flaky" or other, "batches": ["PPFP...", ...]}, all run on one revision."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        tests = [json.loads(line) for line in lines]

    def label(test: Label, letters: str, revision: bool) -> Label:
        history = "".join("P" if letter == "P" else "F" for letter in letters)
        return {"flaky": test["label"] == "flaky", "history": history, "revisions": ["r"] * len(history) * revision}

    sets = {}
    for revision, given in (True, "revision given"), (False, "revision hidden"):
        sets[f"real, all reruns, {given}"] = [label(test, "".join(test["batches"]), revision) for test in tests]
        sets[f"real, one batch, {given}"] = [label(test, it, revision) for test in tests for it in test["batches"]]
    return sets


def report_accuracy(seed: int, real: Path | None) -> None:
    registry.LEARNERS, rng = (Flaky,), random.Random(seed)
    for team, mended in ("simulated", 0.2), ("simulated, quick fixes", 0.8):
        model = trained([simulated_label(rng, f"t{n}", mended) for n in range(TRAINING_LABELS)])
        sets = {team: [simulated_label(rng, "", mended) for _ in range(TEST_LABELS)]}
        print(f"{'':34}{'Histories':>10}{'Rules':>8}{'Model':>8}{'Ceiling':>9}")
        for name, labels in (sets | (real_labels(real) if real and team == "simulated" else {})).items():
            # No judge can see a flake in a history with one outcome.
            ceiling = mean(len(set(it["history"])) > 1 or not it["flaky"] for it in labels)
            by_rules, by_model = mean(answers(Fleet(), labels)), mean(answers(model, labels))
            print(f"{name:34}{len(labels):10,}{by_rules:8.1%}{by_model:8.1%}{ceiling:9.1%}")


def traffic(
    seed: int, agents: int, task_of: Callable[[random.Random, int], int], failing: float, source: str = "ci"
) -> Iterator[list[Run]]:
    rng = random.Random(seed)
    for start in range(0, TIMED_RUNS, 1_000):
        yield [
            Run(
                f"agent-{rng.randrange(agents)}",
                rng.random() >= failing,
                f"run-{n}",
                f"task-{task_of(rng, n)}",
                rng.choice("ab"),
                revision=f"rev{n // 50_000}",
                source=source,
            )
            for n in range(start, start + 1_000)
        ]


def microseconds(batches: Iterator[list[Run]]) -> tuple[float, float]:
    """A run's cost in a fold with these learners, and in one with none."""
    folds = [((Flaky, Convergence), Fleet()), ((), Fleet())]
    spent = [0.0, 0.0]
    for number, batch in enumerate(batches, 1):
        for at, (learners, fleet) in enumerate(folds):
            registry.LEARNERS, start = learners, time.process_time()
            fleet.fold(batch)
            if number % 100 == 0:
                for agent in fleet.values():
                    agent.take_decisions()
                    agent.take_reports()
            spent[at] += time.process_time() - start
    return spent[0] / TIMED_RUNS * 1e6, spent[1] / TIMED_RUNS * 1e6


def report_speed(seed: int) -> None:
    gc.set_threshold(200_000)  # As the `strop` command does.
    for name, batches in {
        "a live agent": traffic(seed, 1, lambda rng, _: rng.randrange(500), 0.2, "live"),
        "500 tasks, all passing": traffic(seed, 1, lambda rng, _: rng.randrange(500), 0),
        "500 tasks, all flaky": traffic(seed, 1, lambda rng, _: rng.randrange(500), 0.2),
        "20 agents, 10,000 tasks, all flaky": traffic(seed, 20, lambda rng, _: rng.randrange(500), 0.2),
        "tasks never repeat": traffic(seed, 1, lambda _, n: n, 0.2),
    }.items():
        with_learners, without = microseconds(batches)
        print(f"{name:36}{with_learners - without:5.1f} µs a run (the bare fold takes {without:.1f} more)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--real", type=Path, help="labelled rerun sequences, as JSON Lines")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=("accuracy", "speed"))
    arguments = parser.parse_args()
    if arguments.only != "speed":
        report_accuracy(arguments.seed, arguments.real)
    if arguments.only != "accuracy":
        report_speed(arguments.seed)
