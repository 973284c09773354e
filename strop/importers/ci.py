"""The revision and the build that a CI service's variables name."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from strop.importers.options import ReadOptions
from strop_schemas.run import CI_SOURCE


class _Service(NamedTuple):
    """The names of its variables."""

    revision: str
    build: tuple[str, ...]
    job: tuple[str, ...] = ()


# Jenkins is last, since people give other services' jobs its plain names too.
_SERVICES = (
    _Service("GITHUB_SHA", ("GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT"), ("GITHUB_JOB",)),
    _Service("CI_COMMIT_SHA", ("CI_PIPELINE_ID",), ("CI_JOB_ID",)),
    _Service("CIRCLE_SHA1", ("CIRCLE_WORKFLOW_ID",), ("CIRCLE_BUILD_NUM", "CIRCLE_NODE_INDEX")),
    _Service("BUILDKITE_COMMIT", ("BUILDKITE_BUILD_ID",), ("BUILDKITE_JOB_ID",)),
    _Service("BUILD_SOURCEVERSION", ("BUILD_BUILDID",), ("SYSTEM_JOBID", "SYSTEM_JOBATTEMPT")),
    _Service("BITBUCKET_COMMIT", ("BITBUCKET_BUILD_NUMBER",), ("BITBUCKET_STEP_UUID", "BITBUCKET_STEP_RUN_NUMBER")),
    _Service("TRAVIS_COMMIT", ("TRAVIS_BUILD_ID",), ("TRAVIS_JOB_ID",)),
    _Service("CODEBUILD_RESOLVED_SOURCE_VERSION", ("CODEBUILD_BUILD_ID",)),
    _Service("BUILD_VCS_NUMBER", ("TEAMCITY_BUILDCONF_NAME", "BUILD_NUMBER")),
    _Service("GIT_COMMIT", ("JOB_NAME", "BUILD_NUMBER")),
)
_MARKERS = ("CI", "GITHUB_ACTIONS", "GITLAB_CI", "TF_BUILD", "JENKINS_URL", "TEAMCITY_VERSION", "CODEBUILD_BUILD_ID")

CI_VARIABLES = frozenset(_MARKERS).union(*((it.revision, *it.build, *it.job) for it in _SERVICES))


def with_ci_defaults(options: ReadOptions, environment: Mapping[str, str]) -> ReadOptions:
    """Flags win over variables."""

    def joined(names: tuple[str, ...]) -> str | None:
        return "/".join(filter(None, map(environment.get, names))) or None

    is_ci = any(environment.get(name, "").lower() not in ("", "0", "false") for name in _MARKERS)
    found = [it for it in _SERVICES if environment.get(it.revision)]
    if is_ci:
        found += [it for it in _SERVICES if joined(it.build + it.job)]
    if is_ci or (found and found[0] is not _SERVICES[-1]):
        options = replace(options, source=options.source or CI_SOURCE)
    if not found:
        return options
    return replace(
        options,
        revision=options.revision or joined((found[0].revision,)),
        build=options.build or joined(found[0].build),
        job=joined(found[0].job),
    )
