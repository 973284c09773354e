"""Policy for lessons."""

from strop_schemas.policy.base import Settings


class LessonSettings(Settings):
    pass
