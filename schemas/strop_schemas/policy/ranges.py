"""What each setting may be, in words made from its field: for help, errors and the docs."""

from difflib import get_close_matches
from typing import Any, Literal, get_args, get_origin

from pydantic import ValidationError

from strop_schemas.fields import cause_of
from strop_schemas.policy import RETIRED_SETTINGS, Policy
from strop_schemas.redaction import redact

_KINDS: dict[object, str] = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
_BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below", "max_length": "of length at most"}


def range_of(name: str) -> str:
    """
    >>> range_of("retries"), range_of("min_confidence")
    ('a whole number from 0 to 10', 'a number at least 0.5 and below 1')
    """
    field = Policy.model_fields[name]
    if get_origin(field.annotation) is Literal:
        return f"one of {', '.join(map(str, get_args(field.annotation)))}"
    kind = _KINDS.get(field.annotation, "a list")
    bounds = {key: getattr(rule, key) for key in _BOUNDS for rule in field.metadata if hasattr(rule, key)}
    if bounds.keys() == {"ge", "le"}:
        return f"{kind} from {bounds['ge']:,} to {bounds['le']:,}"
    return f"{kind} {' and '.join(f'{_BOUNDS[key]} {bound:,}' for key, bound in bounds.items())}".strip()


def checked_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings as JSON values of their own types. Raises ValueError that names a bad one and its range."""
    for name, value in settings.items():
        if name in RETIRED_SETTINGS:
            raise ValueError(f"{name} is no longer a setting: {RETIRED_SETTINGS[name]}")
        if name not in Policy.model_fields:
            hint = "".join(f": did you mean {near}?" for near in get_close_matches(name[:100], Policy.model_fields, 1))
            raise ValueError(f"{redact(name, 100)} is not a known setting{hint}")
        # Pydantic would take true for 1.
        if isinstance(value, bool) and Policy.model_fields[name].annotation is not bool:
            raise ValueError(_out_of_range(name, value))
    try:
        return Policy.model_validate(settings).model_dump(mode="json", include=set(settings))
    except ValidationError as error:
        names = [str(problem["loc"][0]) for problem in error.errors() if len(problem["loc"]) == 1]
        raise ValueError("; ".join(_out_of_range(name, settings[name]) for name in names) or cause_of(error)) from None


def _out_of_range(name: str, value: object) -> str:
    return f"{name} must be {range_of(name)}, got {redact(repr(value), 80)}"
