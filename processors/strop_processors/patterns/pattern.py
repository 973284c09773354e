"""What is known about one pattern beside its group of messages: where and when it occurs, and what it means."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from msgspec import Struct, field

from strop_processors.patterns.categories import category_of
from strop_processors.patterns.frequency import Frequency
from strop_processors.patterns.grouping import Group
from strop_processors.patterns.tally import combined
from strop_schemas.policy.patterns import CustomCategory
from strop_schemas.rows.patterns import Tally
from strop_schemas.run import Run

EXAMPLES = 3
# Examples, tasks and strategies are taken from the first occurrences. The views count over all of them.
SAMPLED_RUNS = 20
_MARKS = 100
# An agent's own output is what it usually fails to parse or validate. In CI the same errors come from the code.
_MODELS_OUTSIDE_CI = ("parsing", "validation")


class Occurrence(NamedTuple):
    run_id: str
    task: str | None
    strategy: str | None
    # Only if it serves as an example.
    message: str | None


class Pattern(Struct, gc=False):
    """It has the id of its `Group`."""

    frequency: Frequency
    first_place: int
    last_place: int
    tool: str | None = None
    reported: bool = False
    ci_runs: int = 0
    first_seen: datetime | None = None
    last_seen: datetime | None = None
    tally: Tally = field(default_factory=Tally)
    sample: list[Occurrence] = []
    marks: dict[str, str] = {}
    category: str = "other"
    cause: str = "unknown"
    mitigation: str = ""
    # The template's `edits` when those three were last worked out.
    labelled: int = -1

    def take_sample(self, run: Run, message: str) -> None:
        examples = [kept.message for kept in self.sample if kept.message is not None]
        is_example = len(examples) < EXAMPLES and message not in examples
        self.sample.append(Occurrence(run.run_id, run.task, run.strategy, message if is_example else None))

    def absorb(self, other: "Pattern") -> None:
        self.ci_runs += other.ci_runs
        self.tally = combined(self.tally, other.tally)
        self.sample = (self.sample + other.sample)[:SAMPLED_RUNS]
        for run_id, mark in other.marks.items():
            self.mark(run_id, mark)
        seen = [moment for it in (self, other) for moment in (it.first_seen, it.last_seen) if moment]
        self.first_seen, self.last_seen = min(seen, default=None), max(seen, default=None)
        self.last_place = max(self.last_place, other.last_place)
        # The two rates add up, which must not read as a spike.
        self.frequency = Frequency(max(self.frequency.last, other.frequency.last))
        self.labelled = -1

    def mark(self, run_id: str, mark: str) -> None:
        self.marks[run_id] = mark
        if len(self.marks) > _MARKS:
            del self.marks[next(iter(self.marks))]

    def label(self, group: Group, custom: Sequence[CustomCategory]) -> None:
        """Work out the category and the root cause. Operators' marks outrank the category."""
        category = category_of(group.category, str(group) if custom else "", custom)
        self.labelled, self.category, self.mitigation = group.template.edits, category.name, category.mitigation
        is_chosen = any(own.name == category.name for own in custom)
        is_models = category.name in _MODELS_OUTSIDE_CI and not (self.ci_runs or is_chosen)
        self.cause = (self.marks and self._marked_cause(group.count)) or ("model" if is_models else category.cause)

    def _marked_cause(self, count: int) -> str | None:
        marks = list(self.marks.values())
        bugs, false_fails = marks.count("confirmed-bug"), marks.count("false-fail")
        if bugs and bugs >= false_fails:
            return "product_bug"
        # One false alarm says little about the rest, unless they are few.
        return "test_bug" if false_fails > bugs and false_fails >= min(3, count) else None

    def describe(self, group: Group) -> dict[str, Any]:
        """What its row and its decisions share."""
        examples = {it.message: it.run_id for it in reversed(self._failures()) if it.message is not None}
        return {
            "pattern_id": group.id,
            "template": str(group),
            "category": self.category,
            "cause": self.cause,
            "mitigation": self.mitigation,
            "count": group.count,
            "confidence": group.confidence,
            "ci_runs": self.ci_runs,
            "trend": self.frequency.trend,
            "rate": self.frequency.rate,
            "first_seen": self.first_seen,
            "last_seen": self.last_seen,
            "examples": list(reversed(examples))[:EXAMPLES],
            "example_run_ids": list(reversed(examples.values()))[:EXAMPLES],
            "tool": self.tool,
        }

    def sampled(self) -> dict[str, Counter[str]]:
        """How the first occurrences fall among tasks and strategies."""
        return {
            "tasks": Counter(it.task for it in self._failures() if it.task),
            "strategies": Counter(it.strategy for it in self._failures() if it.strategy),
        }

    def _failures(self) -> list[Occurrence]:
        return [it for it in self.sample if self.marks.get(it.run_id) != "false-fail"] if self.marks else self.sample
