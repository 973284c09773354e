"""What is known about one pattern: its group of messages, where and when it occurs, and what it means."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from strop_processors.patterns.categories import Category, category_of
from strop_processors.patterns.grouping import Group
from strop_processors.patterns.rhythm import Rhythm
from strop_processors.patterns.traces import headline
from strop_schemas.policy.patterns import CustomCategory
from strop_schemas.run import Run

EXAMPLES = 3
# Examples, tasks and strategies are taken from the first occurrences. The views count over all of them.
SAMPLED_RUNS = 20
_MARKS = 100
# An agent's own output is what it usually fails to parse or validate. In CI the same errors come from the code.
_MODELS_OUTSIDE_CI = ("parsing", "validation")


class Pattern:
    __slots__ = (
        *("category", "cause", "ci_runs", "first_seen", "group", "labelled", "last_seen", "marks", "reported"),
        *("rhythm", "sample"),
    )

    def __init__(self, group: Group, place: int) -> None:
        self.group, self.rhythm = group, Rhythm(place)
        self.reported = False
        self.ci_runs = 0
        self.first_seen: datetime | None = None
        self.last_seen: datetime | None = None
        self.sample: list[tuple[str, str | None, str | None, str | None]] = []
        self.marks: dict[str, str] = {}
        self.category, self.cause = category_of(group.category, "", ()), "unknown"
        # The template's `edits` when the category and the cause were last worked out.
        self.labelled = -1

    def take_sample(self, run: Run) -> None:
        message: str | None = headline(run.error or "")[0]
        examples = [kept[3] for kept in self.sample if kept[3] is not None]
        if len(examples) >= EXAMPLES or message in examples:
            message = None
        self.sample.append((run.run_id, run.task, run.strategy, message))

    def absorb(self, other: "Pattern") -> None:
        self.ci_runs += other.ci_runs
        self.sample = (self.sample + other.sample)[:SAMPLED_RUNS]
        for run_id, mark in other.marks.items():
            self.mark(run_id, mark)
        seen = [moment for it in (self, other) for moment in (it.first_seen, it.last_seen) if moment]
        self.first_seen, self.last_seen = min(seen, default=None), max(seen, default=None)
        # The two rates add up, which must not read as a spike.
        self.rhythm = Rhythm(max(self.rhythm.last, other.rhythm.last))
        self.labelled = -1

    def mark(self, run_id: str, mark: str) -> None:
        self.marks[run_id] = mark
        if len(self.marks) > _MARKS:
            del self.marks[next(iter(self.marks))]

    def label(self, custom: Sequence[CustomCategory]) -> None:
        """Work out the category and the root cause. Operators' marks outrank the category."""
        self.labelled = self.group.template.edits
        self.category = category_of(self.group.category, str(self.group) if custom else "", custom)
        self.cause = self._marked_cause() or self._usual_cause(self.category, custom)

    def _marked_cause(self) -> str | None:
        marks = list(self.marks.values())
        bugs, false_fails = marks.count("confirmed-bug"), marks.count("false-fail")
        if bugs and bugs >= false_fails:
            return "product_bug"
        # One false alarm says little about the rest, unless they are few.
        return "test_bug" if false_fails > bugs and false_fails >= min(3, self.group.count) else None

    def _usual_cause(self, category: Category, custom: Sequence[CustomCategory]) -> str:
        chosen = any(own.name == category.name for own in custom)
        return "model" if category.name in _MODELS_OUTSIDE_CI and not (self.ci_runs or chosen) else category.cause

    def describe(self) -> dict[str, Any]:
        """The pattern as its row and its decisions give it."""
        group = self.group
        sample = [kept for kept in self.sample if self.marks.get(kept[0]) != "false-fail"]
        examples = {message: run_id for run_id, _, _, message in reversed(sample) if message is not None}
        return {
            "pattern_id": group.id,
            "template": str(group),
            "category": self.category.name,
            "cause": self.cause,
            "mitigation": self.category.mitigation,
            "count": group.count,
            "confidence": group.confidence,
            "ci_runs": self.ci_runs,
            "trend": self.rhythm.trend,
            "rate": self.rhythm.rate,
            "first_seen": self.first_seen,
            "last_seen": self.last_seen,
            "examples": list(reversed(examples))[:EXAMPLES],
            "example_run_ids": list(reversed(examples.values()))[:EXAMPLES],
        }

    def sampled(self) -> dict[str, dict[str, int]]:
        """How the first occurrences fall among tasks and strategies."""
        counts: dict[str, dict[str, int]] = {"tasks": {}, "strategies": {}}
        for run_id, task, strategy, _ in self.sample:
            for among, name in zip(counts.values(), (task, strategy), strict=True):
                if name and self.marks.get(run_id) != "false-fail":
                    among[name] = among.get(name, 0) + 1
        return counts
