"""Policy for flaky tasks and quarantine."""

from strop_schemas.policy.base import Settings


class FlakySettings(Settings):
    pass
