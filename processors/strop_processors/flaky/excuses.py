"""When a test's failure has shown that it is no fault of the code, and when that stops being believable.

A failure counts only once it has gone away. So a broken change cannot excuse itself, however often it is built.
"""

from itertools import compress

from strop_processors.flaky.history import REVISION, Build, Excuse, Failure, TaskHistory, latest_distinct
from strop_schemas.policy import Policy

ENVIRONMENT_CAUSE = "environment"
# These come and go by themselves. Any other error that the next commit ends may have been a bug and its fix.
_TRANSIENT_CAUSES = ("timeout", ENVIRONMENT_CAUSE)


def find_excuse(history: TaskHistory, policy: Policy) -> Excuse | None:
    """Judges the history's candidate, and drops it if it is excused or has too few recent failures left."""
    # Now and then all the same, so that a candidate lapses.
    if len(history.outcomes) % 8 and not history.may_end_a_failure():
        return None
    builds, places = history.latest_builds(2 * policy.quarantine_builds), history.places
    found = {places[at]: (age, at) for age, it in enumerate(builds) for runs in it.attempts.values() for at in runs}
    alike = [it for it in history.failures if it.signature == history.candidate and it.place in found]
    aged = [(it, found[it.place][0]) for it in alike]
    newest = min((age for _, age in aged), default=0)
    aged = [(failure, age) for failure, age in aged if age < newest + policy.quarantine_builds]
    if len({age for _, age in aged}) < policy.quarantine_failures:
        history.candidate = None
        return None

    proven = [it for it, age in aged if _passed_on_same_code(history, builds, age, found[it.place][1])]
    is_believable = proven or (history.verdict == "flaky" and not builds[newest].revision)
    counted = [
        it
        for it, age in aged
        if it in proven or ((is_believable or it.cause in _TRANSIENT_CAUSES) and _went_away(builds, age))
    ]
    if len({it.build for it in counted}) < policy.quarantine_failures:
        return None
    history.candidate = None
    return None if fails_every_revision(history, policy) else _excuse_for(counted)


def keeps_failing(history: TaskHistory, policy: Policy) -> bool:
    """Whether the latest builds of its branch all failed, or the latest of its revision."""
    if history.follows_a_passing_build():
        return False
    builds = history.latest_builds(policy.broken_runs)
    # Builds of other code may come between.
    if builds[0].is_named or builds[0].branch:
        builds = history.latest_builds(len(history.outcomes))
    branch = [it for it in builds if it.branch == builds[0].branch]
    revision = [it for it in builds if it.revision == builds[0].revision]
    return max(_failed_in_a_row(branch), _failed_in_a_row(revision)) >= policy.broken_runs


def fails_every_revision(history: TaskHistory, policy: Policy) -> bool:
    """Whether each of the latest revisions had a failed build. Then the builds that pass may be another platform's."""
    count, revisions = max(policy.quarantine_builds, policy.broken_runs), history.column(REVISION)
    latest = latest_distinct(revisions, count)
    if len(latest) < count or not latest <= set(compress(revisions, history.outcomes)):
        return False
    return latest <= {it.revision for it in history.latest_builds(len(revisions)) if it.failed}


def passed_latest(history: TaskHistory, builds: int) -> bool:
    """Whether no attempt failed in so many latest builds."""
    column, passing_from = history.builds(), len(history.outcomes.rstrip(b"\0"))
    return len(set(column[passing_from:]).difference(column[:passing_from])) >= builds


def _excuse_for(failures: list[Failure]) -> Excuse:
    last, runs = failures[-1], {it.run_id: it.build for it in failures}
    return Excuse(last.signature, "environment" if last.cause == ENVIRONMENT_CAUSE else "flake", last.pattern_id, runs)


def _passed_on_same_code(history: TaskHistory, builds: list[Build], age: int, at: int) -> bool:
    """On a retry, or when its revision was built again."""
    (attempts,) = (it for it in builds[age].attempts.values() if at in it)
    if any(later > at and not history.outcomes[later] for later in attempts):
        return True
    revision = builds[age].revision
    return bool(revision) and any(it.revision == revision for it in _passing_after(builds, age))


def _went_away(builds: list[Build], age: int) -> bool:
    """Whether it struck once, between passing builds of its branch. A longer stretch is a bug and its fix."""
    build = builds[age]
    if build.revision and _failed_in_a_row([it for it in builds if it.revision == build.revision]) > 1:
        return False
    after = next((it for it in reversed(builds[:age]) if it.branch == build.branch), None)
    before = next((it for it in builds[age + 1 :] if it.branch == build.branch), None)
    # A failure in a branch's first build may be the change's own.
    passed_before = not before.failed if before else not build.branch
    return passed_before and any(it is after for it in _passing_after(builds, age))


def _passing_after(builds: list[Build], age: int) -> list[Build]:
    """The latest build may still lack the report of the job that fails, unless it has as many as the failed one."""
    return [
        it
        for it in builds[:age]
        if not it.failed and (it is not builds[0] or len(it.attempts) >= len(builds[age].attempts))
    ]


def _failed_in_a_row(builds: list[Build]) -> int:
    """Reports that name no build may each be one."""
    count = 0
    for build in builds:
        if not build.failed:
            break
        count += 1 if build.is_named or build.failed < len(build.attempts) else build.failed
    return count
