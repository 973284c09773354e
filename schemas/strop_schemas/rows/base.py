"""What every row that a learner reports shares."""

from typing import Any, ClassVar

from msgspec import Struct

ROW_TYPES: dict[str, type["Row"]] = {}


class Row(Struct):
    """A subclass sets `KIND`. Its rows are then in SQL as `report_KIND`: `agent`, `key`, `place` and a column a field.

    A field is text, a number, a flag, a time or a `Literal`, optionally None; a list, a dict by text or a struct of
    those; or `Any`, which SQL sees as JSON text. SQL has no null list, dict or struct, and shows an empty one.
    """

    KIND: ClassVar[str]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "KIND" in vars(cls):
            ROW_TYPES[cls.KIND] = cls
