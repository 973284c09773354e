"""An agent's policy: every threshold and switch that its learners obey."""

from strop_schemas.policy.cycles import CycleSettings
from strop_schemas.policy.flaky import FlakySettings
from strop_schemas.policy.gate import GateSettings
from strop_schemas.policy.lessons import LessonSettings
from strop_schemas.policy.patterns import PatternSettings
from strop_schemas.policy.regressions import RegressionSettings


class Policy(LessonSettings, FlakySettings, PatternSettings, RegressionSettings, CycleSettings, GateSettings):
    """One flat set of names, in events, flags, TOML and evidence alike."""


DEFAULT_POLICY = Policy()

# Settings that no longer do anything, and why. Logged events may still name them.
RETIRED_SETTINGS = {
    "lesson_support": "patterns no longer teach lessons",
}
