"""Tests that one JUnit report names more than once: retries, sets of parameters, or the same test run again."""

from collections import Counter
from typing import NamedTuple

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from strop.importers.junit_runners import header_count, repeats_of
from strop.importers.junit_xml import Case, Result, Suite
from strop.importers.options import RepeatedNames

_MOST_RERUNS = 100


class _Seen(Struct, gc=False):
    """A name's latest record."""

    suite: Suite
    times_in_suite: int
    turn: int
    failed: bool
    # For pytest: the runs of the empty records in a row that end with this one.
    empty: tuple[int, ...] = ()


class _MaybeRerun(NamedTuple):
    suite: Suite
    earlier: tuple[int, ...]
    # None if the later record was skipped.
    later: int | None


class Repeats:
    """Runs are known by their numbers in the report. The results are complete after `settle`.

    A test's attempts share a turn, and its turn passes if one of them does. A test that is run again gets another.
    """

    def __init__(self, stated: RepeatedNames | None) -> None:
        self._stated = stated
        self._seen: dict[int, _Seen] = {}
        self._turn = 0
        self._maybe_reruns: list[_MaybeRerun] = []
        # By how much pytest's count of tests exceeds its records, reruns aside.
        self._teardowns: Counter[Suite] = Counter()
        self.turns: dict[int, int] = {}
        # Runs that look like passes, but that a later record shows to have failed.
        self.were_rerun: set[int] = set()
        self.ended_skipped: set[int] = set()

    def task_for(self, case: Case, task: str, failure: Result | None, is_skipped: bool, number: int) -> str | None:
        """`number` is that of the record's first run. None for a record that only adds to the one before."""
        key, meaning = xxh3_64_intdigest(task.encode()), self._stated or repeats_of(case)
        last = self._seen.get(key)
        is_same_suite = last is not None and last.suite is case.suite
        if meaning == "pytest" and failure and "on teardown" in failure.attributes.get("message", "")[:30]:
            is_second_record = bool(last and is_same_suite and last.failed)
            self._teardowns[case.suite] += -1 if is_second_record else 1
            if is_second_record:
                return None
        seen = self._seen[key] = _Seen(case.suite, 1, last.turn + 1 if last else 0, failure is not None)
        if last and meaning == "attempts" and last.failed:
            seen.turn = last.turn
        elif last and is_same_suite and meaning == "cases":
            seen.times_in_suite, seen.turn = last.times_in_suite + 1, last.turn
            task += f" #{seen.times_in_suite}"
        elif meaning == "pytest":
            earlier = last.empty if last and is_same_suite else ()
            if earlier:
                self._maybe_reruns.append(_MaybeRerun(case.suite, earlier, None if is_skipped else number))
            seen.empty = () if case.results else (*earlier[-_MOST_RERUNS:], number)
        self._turn = seen.turn
        return task

    def note_runs(self, numbers: range) -> None:
        """Note the numbers of the runs made from the record that `task_for` was last given."""
        if self._turn:
            self.turns.update(dict.fromkeys(numbers, self._turn))

    def settle(self) -> None:
        """pytest-rerunfailures writes a failed attempt as an empty record, which the header does not count."""
        for suite, earlier, later in self._maybe_reruns:
            if header_count(suite, "tests") < suite.cases + self._teardowns[suite]:
                self.were_rerun.update(earlier)
                if later is None:
                    self.ended_skipped.update(earlier)
                else:
                    self.turns[later] = self.turns.get(earlier[-1], 0)
