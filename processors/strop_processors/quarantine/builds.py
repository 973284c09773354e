"""The latest builds of a task that has lately failed."""

from msgspec import Struct

from strop_processors.flaky.histories import Setup
from strop_schemas.run import Run

BUILD_KEY = "build"
_FAILURES_A_BUILD = 16
_RUNS_A_FAILURE = 8


def build_of(run: Run) -> str:
    """The build that the context names; else the revision; else the run is a build of its own."""
    return (run.context and run.context.get(BUILD_KEY)) or run.revision or run.run_id


class Failure(Struct, frozen=True, gc=False):
    """Runs with equal values here had the same failure."""

    pattern_id: str | None
    environmental: bool
    # None if environmental: a machine that is down fails under any strategy.
    setup: Setup


# What a mark leaves of a failure: it spoils a passing build, and never counts towards quarantine.
MARKED = Failure("marked", False, ("marked",))


class Builds(Struct, gc=False):
    """Each build, in order of first appearance, with the ids of its first runs that had each failure."""

    failures: dict[str, dict[Failure, list[str]] | None]
    # A failure has repeated, and only a pass can show whether it is a flake.
    doubt: Failure | None = None

    def enter(self, build: str, most: int) -> None:
        """Note a build that is not yet known."""
        failures = self.failures
        failures[build] = None
        while len(failures) > most:
            del failures[next(iter(failures))]

    def fail(self, build: str, failure: Failure, run_id: str) -> bool:
        """Say whether the failure is new to this build."""
        known = self.failures[build]
        if known is None:
            self.failures[build] = {failure: [run_id]}
            return True
        if (run_ids := known.get(failure)) is not None:
            if len(run_ids) < _RUNS_A_FAILURE:
                run_ids.append(run_id)
            return False
        if len(known) < _FAILURES_A_BUILD:
            known[failure] = [run_id]
        return failure in known

    def forget(self, build: str, run_id: str) -> None:
        if known := self.failures.get(build):
            others = {failure: [other for other in run_ids if other != run_id] for failure, run_ids in known.items()}
            self.failures[build] = {failure: run_ids for failure, run_ids in others.items() if run_ids} or None

    def passed(self, builds: int) -> bool:
        """Whether no attempt failed in this many latest builds."""
        return len(self.failures) >= builds and not any(list(self.failures.values())[-builds:])

    def repeats_of(self, failure: Failure, builds: int) -> dict[str, list[str]]:
        """The runs that had this failure in the latest builds, by build."""
        latest = list(self.failures.items())[-builds:]
        return {build: known[failure] for build, known in latest if known and failure in known}
