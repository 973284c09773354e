"""The latest runs of one test under one setup, as columns."""

from array import array
from collections.abc import Mapping, Sequence
from operator import indexOf

from msgspec import Struct, field
from xxhash import xxh32_intdigest

from strop_schemas.builds import BRANCH_KEY, REPORT_KEY, job_of
from strop_schemas.rows.flaky import FailureKind, QuarantineCause, Verdict
from strop_schemas.run import BUILD_KEY, Run

# What became of a run. The three kinds of failure that may be flakes come first.
PASSED, RANDOM, TIMING, ENVIRONMENT, BUG = range(5)
KINDS: dict[int, FailureKind] = {RANDOM: "random", TIMING: "timing", ENVIRONMENT: "environment"}
_LETTERS = bytes.maketrans(bytes(range(5)), b"PFFFF")

# Where a run came from, as a hash for each of these. 0 stands for unknown.
REVISION, BUILD, BRANCH, SUITE, REPORT = range(5)
_WIDTH = 5
PLACE_MASK = 2**32 - 1
# Passes alone prove little, so few are kept.
CLEAN_WINDOW = 32

# The strategy, the strategies in other slots, and the job.
Setup = tuple[str | None, tuple[str, ...], str]


def other_slots_of(run: Run) -> tuple[str, ...]:
    return tuple(sorted(f"{other.slot}={other.strategy}" for other in run.other_slots or ()))


def setup_of(run: Run) -> Setup:
    return run.strategy, other_slots_of(run), job_of(run.context)


def origin_of(revision: str | None, context: Mapping[str, str] | None) -> "array[int]":
    """The runs of a revision that name no build are one build."""
    context = context or {}
    report = context.get(REPORT_KEY, "")
    names = revision, context.get(BUILD_KEY, revision), context.get(BRANCH_KEY), report.partition("/")[0], report
    return array("I", [xxh32_intdigest(name.encode()) or 1 if name else 0 for name in names])


def latest_distinct(column: Sequence[int], count: int) -> set[int]:
    """So many of its values, from the end."""
    found: set[int] = set()
    for value in reversed(column):
        found.add(value)
        if len(found) == count:
            break
    return found


def _start_of_latest(column: Sequence[int], count: int) -> int:
    if count >= len(column):
        return 0
    return indexOf(map(latest_distinct(column, count).__contains__, column), True)


class Failure(Struct, gc=False, array_like=True):
    run_id: str
    place: int
    build: str
    signature: str
    pattern_id: str | None
    # The cause that its pattern had.
    cause: str | None


class Excuse(Struct, gc=False):
    """A way of failing that does not block a build."""

    signature: str
    cause: QuarantineCause
    pattern_id: str | None
    # The failed runs that it rests on, each with its build.
    runs: dict[str, str]


class Build(Struct, gc=False):
    revision: int
    branch: int
    # False if it is only the runs of a revision, or one run.
    is_named: bool
    # For each report, the positions of its attempts, latest first. A matrix gives a build several.
    attempts: dict[int, list[int]]
    # How many of them ended in a failure.
    failed: int = 0


class TaskHistory(Struct, gc=False, array_like=True):
    """Setups are kept apart because a test that fails under only one of them is not flaky."""

    setup: Setup
    # These three hold the runs, oldest first.
    outcomes: bytearray = field(default_factory=bytearray)
    origins: array = field(default_factory=lambda: array("I"))  # type: ignore[type-arg]
    places: array = field(default_factory=lambda: array("I"))  # type: ignore[type-arg]
    # The lengths past which a pass could change the verdict, and the verdict or the quarantine.
    verdict_due: int = CLEAN_WINDOW * 3 // 2
    due: int = CLEAN_WINDOW * 3 // 2
    # Flaky beyond doubt, so that one more flip changes nothing.
    settled: bool = False
    verdict: Verdict = "stable"
    kind: int = RANDOM
    confidence: float = 0.0
    # How long a recent pass took.
    passed_ms: float | None = None
    has_row: bool = False
    # The latest few.
    failures: tuple[Failure, ...] = ()
    # The signature of a failure that has repeated, and will be excused if it goes away.
    candidate: str | None = None
    excuses: tuple[Excuse, ...] = ()

    @classmethod
    def of(cls, letters: str, revisions: list[str] | None, window: int) -> "TaskHistory":
        """What would be left of these runs had they been logged."""
        history = cls((None, (), ""))
        for number, letter in enumerate(letters):
            history.outcomes.append(letter != "P")
            history.origins += origin_of(revisions[number] if revisions else None, None)
            history.places.append(number + 1)
            if len(history.outcomes) > history.verdict_due:
                history.trim(window)
        return history

    @property
    def strip(self) -> str:
        return self.outcomes.translate(_LETTERS).decode()

    def column(self, part: int) -> Sequence[int]:
        return self.origins[part::_WIDTH]

    def builds(self) -> Sequence[int]:
        """Each run's build. A run with neither a build nor a revision is one of its own."""
        builds = self.origins[BUILD::_WIDTH].tolist()
        return builds if all(builds) else [build or -place for build, place in zip(builds, self.places, strict=True)]

    def repeats_a_pass(self) -> bool:
        """Whether the latest run and the one before it both passed in one report of a known build."""
        origins = self.origins
        return (
            self.outcomes[-2:] == b"\0\0"
            and origins[BUILD - _WIDTH] != 0
            and origins[-_WIDTH:] == origins[-2 * _WIDTH : -_WIDTH]
        )

    def may_end_a_failure(self) -> bool:
        """A quick look: False if the latest run, a pass, says nothing about any earlier failure."""
        revision, build, branch, _, report = self.origins[-_WIDTH:]
        if branch or report or self.outcomes[-2]:
            return True
        part, code = (REVISION, revision) if revision else (BUILD, build)
        return code != 0 and any(self.outcomes[self.column(part).index(code) :])

    def follows_a_passing_build(self) -> bool:
        """A quick look: True only if no failed build of its branch or revision comes just before the latest."""
        revision, build, branch, _, report = self.origins[-_WIDTH:]
        first = self.column(BUILD).index(build) if build else len(self.outcomes) - 1
        if report or not first or self.outcomes[first - 1]:
            return False
        before = self.origins[(first - 1) * _WIDTH : first * _WIDTH]
        return before[BRANCH] == branch and (
            before[REVISION] == revision or build == revision or self.column(REVISION).index(revision) == first
        )

    def start_of_latest(self, builds: int) -> int:
        """The position of the first run of so many latest builds."""
        return _start_of_latest(self.builds(), builds)

    def latest_builds(self, count: int) -> list[Build]:
        """The one that ran last comes first."""
        column, origins, outcomes = self.builds(), self.origins, self.outcomes
        builds: dict[int, Build] = {}
        for at in reversed(range(_start_of_latest(column, count), len(column))):
            revision, stamp, branch, _, report = origins[at * _WIDTH : (at + 1) * _WIDTH]
            if (build := builds.get(column[at])) is None:
                if len(builds) == count:
                    continue
                builds[column[at]] = build = Build(revision, branch, stamp != revision, {})
            if report in build.attempts:
                build.attempts[report].append(at)
            else:
                build.attempts[report] = [at]
                build.failed += outcomes[at] != PASSED
        return list(builds.values())

    def comparable_runs(self) -> Sequence[int]:
        """The positions of all runs but the passes that may have come from another job than a failure.

        So a test that always fails in one job of a matrix fails in each build, and contradicts nothing.
        """
        outcomes, everything = self.outcomes, range(len(self.outcomes))
        if not any(reports := self.column(REPORT)):
            return everything
        builds, revisions, suites = self.builds(), self.column(REVISION), self.column(SUITE)
        # Where no build is named, reports of the same tests are taken to be reruns.
        jobs = [(builds[at], suites[at] if builds[at] == revisions[at] else reports[at]) for at in everything]
        failed = {jobs[at] for at in everything if outcomes[at]}
        hidden = {build for build, _ in failed - {jobs[at] for at in everything if not outcomes[at]}}
        # The job that failed before may not have reported yet in the latest build.
        sizes = [build for build, _ in set(jobs)]
        if any(sizes.count(build) > sizes.count(builds[-1]) for build in hidden):
            hidden.add(builds[-1])
        return [at for at in everything if builds[at] not in hidden or jobs[at] in failed]

    def trim(self, window: int) -> None:
        """Once half as long again as the window, cut back to it, and set `verdict_due` to the next such time."""
        failed = len(self.outcomes.rstrip(b"\0")) - 1
        window = window if failed >= 0 else CLEAN_WINDOW
        self.verdict_due = window * 3 // 2
        if len(self.outcomes) <= self.verdict_due:
            return
        cut, revisions = len(self.outcomes) - window, self.column(REVISION)
        # The last failure stays if it was on the present revision, since nothing can have fixed it.
        stays = 0 <= failed < cut and revisions[failed] == revisions[-1] != 0
        for start, stop in [(failed + 1, cut + 1), (0, failed)] if stays else [(0, cut)]:
            del self.outcomes[start:stop], self.places[start:stop], self.origins[start * _WIDTH : stop * _WIDTH]

    def position_of(self, run: Run, place: int | None) -> int | None:
        """None if the run has left the window. Without its place, a run of its report with its outcome stands in."""
        origin = origin_of(run.revision, run.context)
        for at in reversed(range(len(self.outcomes))):
            if self.origins[at * _WIDTH : (at + 1) * _WIDTH] == origin and (
                self.places[at] == place & PLACE_MASK
                if place
                else origin[BUILD] and run.success != bool(self.outcomes[at])
            ):
                return at
        return None

    def likely_kind(self) -> int:
        """The commonest kind of failure. The present one stays until another leads it by half."""
        count = self.outcomes.count
        commonest = max(KINDS, key=count)
        return commonest if 2 * count(commonest) > 3 * count(self.kind) else self.kind
