"""Reads and checks the settings that a user gives in TOML or as flags."""

import json
import tomllib
from pathlib import Path
from typing import Any

from strop.formats import one_line
from strop_schemas import limits
from strop_schemas.errors import StropError


def read_policy(path: Path) -> dict[str, Any]:
    """The checked settings in a TOML file."""
    return with_flags(read_toml(path), {})


def read_toml(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        content = file.read(limits.EVENT_BYTES + 1)
    if len(content) > limits.EVENT_BYTES:
        raise StropError(f"{path} is over the limit of {limits.EVENT_BYTES:,} bytes")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise StropError(f"{path} is not TOML in UTF-8: {one_line(str(error), 200)}") from None


def with_flags(settings: dict[str, Any], flags: dict[str, Any]) -> dict[str, Any]:
    """Checked here too, so that a bad value creates no store."""
    from strop.app.policy import checked
    from strop_schemas.policy import Policy

    for name, value in flags.items():
        try:
            settings[name] = json.loads(value) if isinstance(Policy.model_fields[name].default, tuple) else value
        except (ValueError, RecursionError):
            raise StropError(f"--{name.replace('_', '-')} must be a list in JSON") from None
    return checked(settings)
