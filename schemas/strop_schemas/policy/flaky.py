"""Policy for flaky tasks, quarantine and convergence."""

from pydantic import Field

from strop_schemas.policy.base import PolicyGroup


class FlakySettings(PolicyGroup):
    test_suite: bool = Field(False, description="Take every run for a test, even without a build or the source ci.")
    flaky_confidence: float = Field(0.8, ge=0.5, le=0.99, description="Confidence at which rules say flaky.")
    flaky_window: int = Field(128, ge=32, le=1024, description="Latest runs on which a task is judged, at least.")
    broken_runs: int = Field(3, ge=2, le=32, description="Failures in a row at which a test may be broken.")
    flaky_model: bool = Field(True, description="Let the flaky model judge once it beats the rules.")
    flaky_model_confidence: float = Field(
        0.65, ge=0.5, le=0.99, description="Confidence at which the model says flaky."
    )
    quarantine: bool = Field(True, description="Quarantine tests that keep failing for no fault of the code.")
    quarantine_failures: int = Field(2, ge=1, le=50, description="Builds with the same flake that quarantine a test.")
    quarantine_builds: int = Field(5, ge=1, le=50, description="Latest builds in which those failures are counted.")
    release_builds: int = Field(5, ge=1, le=50, description="Passing builds in a row that end a quarantine.")
    release_days: int = Field(30, ge=1, le=3650, description="Days of ticks that end a quarantine.")
    convergence_ratio: float = Field(2, gt=1, le=100, description="Fixes per regression that rule out a stall.")
    convergence_stalls: int = Field(2, ge=1, le=20, description="Stalled revisions in a row that count as converged.")
