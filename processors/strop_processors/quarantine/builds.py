"""The latest builds of a task that has lately failed."""

from collections import Counter

from msgspec import Struct

from strop_processors.flaky.history import Setup
from strop_schemas.policy import Policy
from strop_schemas.run import BUILD_KEY, Run

_SPARE_FAILURES = 16
_RUNS_A_SYMPTOM = 3
_FAILURES_A_BUILD = 8

# What makes two failures the same: the pattern, whether it is environmental and, if it is not, the setup.
Symptom = tuple[str | None, bool, Setup]


def build_of(run: Run) -> str:
    """The build that the context names; else the revision; else the run is a build of its own."""
    return (run.context and run.context.get(BUILD_KEY)) or run.revision or run.run_id


class Failure(Struct, gc=False):
    build: str
    run_id: str
    # None once a mark has explained it: it spoils a passing build, and never counts towards quarantine.
    symptom: Symptom | None


class Builds(Struct, gc=False):
    # The latest first, by first appearance.
    names: list[str]
    # They may outlast their builds, until there are `most_failures`.
    failures: list[Failure]
    # Bit n is set if an attempt failed in `names[n]`.
    failed: int = 0
    most_failures: int = _SPARE_FAILURES
    # A failure that has repeated, where only a pass can show that it is a flake.
    doubt: Symptom | None = None

    def enter(self, build: str, policy: Policy) -> None:
        names = self.names
        if build not in names:
            names.insert(0, build)
            del names[max(policy.quarantine_builds, policy.release_builds) :]
            self.failed = self.failed << 1 & (1 << len(names)) - 1

    def fail(self, failure: Failure) -> None:
        self.failed |= 1 << self.names.index(failure.build)
        self.failures.append(failure)
        if len(self.failures) > self.most_failures:
            self._thin_out()

    def amend(self, run_id: str, failure: Failure | None) -> None:
        """Put this failure, or none, in the place of whatever is known of the run."""
        self.failures = [other for other in self.failures if other.run_id != run_id] + ([failure] if failure else [])
        failed = {other.build for other in self.failures}
        self.failed = sum(1 << at for at, name in enumerate(self.names) if name in failed)

    def passed(self, builds: int) -> bool:
        """Whether no attempt failed in this many latest builds."""
        return not self.failed & (1 << builds) - 1 and len(self.names) >= builds

    def runs_with(self, symptom: Symptom, builds: int) -> dict[str, str]:
        """The runs that failed in this way in the latest builds, each with its build."""
        latest = self.names[:builds]
        return {it.run_id: it.build for it in self.failures if it.symptom == symptom and it.build in latest}

    def _thin_out(self) -> None:
        """Keep the latest few failures of each build that is still known."""
        current = [failure for failure in self.failures if failure.build in self.names]
        if len(current) > _SPARE_FAILURES:
            seen: Counter[object] = Counter()
            kept = []
            for failure in reversed(current):
                alike = failure.build, failure.symptom
                if seen[alike] < _RUNS_A_SYMPTOM and seen[failure.build] < _FAILURES_A_BUILD:
                    seen[alike] += 1
                    seen[failure.build] += 1
                    kept.append(failure)
            current = kept[::-1]
        self.failures, self.most_failures = current, len(current) + _SPARE_FAILURES
