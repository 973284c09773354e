"""One bar that a lesson must clear."""

from typing import Self

from msgspec import Struct


class LessonCheck(Struct, frozen=True):
    name: str
    value: float | bool
    threshold: float | bool
    passed: bool

    @classmethod
    def at_least(cls, name: str, value: float, threshold: float) -> Self:
        return cls(name, value, threshold, value >= threshold)

    @classmethod
    def holds(cls, name: str, value: bool) -> Self:
        return cls(name, value, True, value)
