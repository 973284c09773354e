"""Policies and training plans."""

import tomllib
from pathlib import Path
from typing import Any

from strop.formats import one_line
from strop_schemas import limits
from strop_schemas.errors import StropError


def read_toml(path: Path, most_bytes: int = limits.EVENT_BYTES) -> dict[str, Any]:
    with path.open("rb") as file:
        content = file.read(most_bytes + 1)
    if len(content) > most_bytes:
        raise StropError(f"{path} is over the limit of {most_bytes:,} bytes")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise StropError(f"{path} is not TOML in UTF-8: {one_line(str(error), 200)}") from None
