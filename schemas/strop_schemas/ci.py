"""The revision, build, job and branch that a CI service's variables name."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from strop_schemas import limits
from strop_schemas.run import CI_SOURCE


class _Service(NamedTuple):
    """The names of its variables."""

    revision: str
    build: tuple[str, ...]
    job_id: tuple[str, ...] = ()
    # The same in every build, and as different between the jobs of a matrix as the service allows.
    job: tuple[str, ...] = ()
    # The first that is set.
    branch: tuple[str, ...] = ()


def _service(revision: str, *groups: str) -> _Service:
    return _Service(revision, *(tuple(names.split()) for names in groups))


# Jenkins is last, since people give other services' jobs its plain names too.
_SERVICES = (
    _service(
        "GITHUB_SHA",
        "GITHUB_RUN_ID GITHUB_RUN_ATTEMPT",
        "GITHUB_JOB",
        "GITHUB_JOB RUNNER_OS RUNNER_ARCH",
        "GITHUB_HEAD_REF GITHUB_REF_NAME GITHUB_REF",
    ),
    _service("CI_COMMIT_SHA", "CI_PIPELINE_ID", "CI_JOB_ID", "CI_JOB_NAME", "CI_COMMIT_REF_NAME"),
    _service("CIRCLE_SHA1", "CIRCLE_WORKFLOW_ID", "CIRCLE_BUILD_NUM CIRCLE_NODE_INDEX", "CIRCLE_JOB", "CIRCLE_BRANCH"),
    _service("BUILDKITE_COMMIT", "BUILDKITE_BUILD_ID", "BUILDKITE_JOB_ID", "BUILDKITE_LABEL", "BUILDKITE_BRANCH"),
    _service(
        "BUILD_SOURCEVERSION",
        "BUILD_BUILDID",
        "SYSTEM_JOBID SYSTEM_JOBATTEMPT",
        "AGENT_JOBNAME AGENT_OS",
        "BUILD_SOURCEBRANCH",
    ),
    _service(
        "BITBUCKET_COMMIT",
        "BITBUCKET_BUILD_NUMBER",
        "BITBUCKET_STEP_UUID BITBUCKET_STEP_RUN_NUMBER",
        "",
        "BITBUCKET_BRANCH",
    ),
    _service(
        "TRAVIS_COMMIT",
        "TRAVIS_BUILD_ID",
        "TRAVIS_JOB_ID",
        "TRAVIS_JOB_NAME TRAVIS_OS_NAME",
        "TRAVIS_PULL_REQUEST_BRANCH TRAVIS_BRANCH",
    ),
    _service("CODEBUILD_RESOLVED_SOURCE_VERSION", "CODEBUILD_BUILD_ID", "", "", "CODEBUILD_WEBHOOK_HEAD_REF"),
    _service("BUILD_VCS_NUMBER", "TEAMCITY_BUILDCONF_NAME BUILD_NUMBER", "", "TEAMCITY_BUILDCONF_NAME"),
    _service("GIT_COMMIT", "JOB_NAME BUILD_NUMBER", "", "STAGE_NAME", "BRANCH_NAME GIT_BRANCH"),
)
# Tests move between the shards of a job, such as GitLab's "rspec 2/4".
_SHARD = re.compile(r" \d+/\d+$")
_MARKERS = ("CI", "GITHUB_ACTIONS", "GITLAB_CI", "TF_BUILD", "JENKINS_URL", "TEAMCITY_VERSION", "CODEBUILD_BUILD_ID")

CI_VARIABLES = frozenset(_MARKERS).union(
    *((it.revision, *it.build, *it.job_id, *it.job, *it.branch) for it in _SERVICES)
)


class CiJob(NamedTuple):
    """All None outside CI."""

    source: str | None = None
    revision: str | None = None
    build: str | None = None
    # Tells apart the jobs of one build, even those of one name.
    job_id: str | None = None
    job: str | None = None
    branch: str | None = None


def ci_job(environment: Mapping[str, str]) -> CiJob:
    def joined(names: tuple[str, ...], separator: str = "/") -> str | None:
        return separator.join(filter(None, map(environment.get, names))) or None

    is_ci = any(environment.get(name, "").lower() not in ("", "0", "false") for name in _MARKERS)
    found = [it for it in _SERVICES if environment.get(it.revision)]
    if is_ci:
        found += [it for it in _SERVICES if joined(it.build + it.job_id)]
    source = CI_SOURCE if is_ci or (found and found[0] is not _SERVICES[-1]) else None
    if not found:
        return CiJob(source)
    service = found[0]
    return CiJob(
        source=source,
        revision=joined((service.revision,)),
        build=joined(service.build),
        job_id=joined(service.job_id),
        job=_SHARD.sub("", joined(service.job, " ") or "")[: limits.NAME_CHARS] or None,
        branch=next(filter(None, map(environment.get, service.branch)), None),
    )
