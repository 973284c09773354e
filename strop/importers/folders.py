"""The files that the command line's paths stand for."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from strop.importers.formats import SUFFIXES
from strop.importers.input_file import STANDARD_INPUT, name_of, suffix_of
from strop_schemas.errors import StropError


class Found(NamedTuple):
    path: Path
    # What the user names must hold runs. A folder may hold other things too.
    was_named: bool


def _in_natural_order(path: Path) -> list[list[str | int]]:
    """So that build-9 is read before build-10."""
    return [[int(it) if at % 2 else it for at, it in enumerate(re.split(r"(\d+)", part))] for part in path.parts]


def _refuse(error: OSError) -> None:
    raise error


def _files_in(folder: Path) -> list[Path]:
    files = []
    for parent, folders, names in os.walk(folder, onerror=_refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(filter(Path.is_file, files), key=_in_natural_order)


def find_files(paths: Iterable[Path]) -> tuple[list[Found], list[Path]]:
    """The files to read, and those in folders that have no known suffix. Hidden ones are neither."""
    found, others = [], []
    for path in paths:
        if path != STANDARD_INPUT and path.is_dir():
            files = _files_in(path)
            known = [Found(file, False) for file in files if suffix_of(file) in SUFFIXES]
            if not known:
                raise StropError(f"{name_of(path)}: the folder has no {', '.join(SUFFIXES)} files")
            found += known
            others += [file for file in files if suffix_of(file) not in SUFFIXES]
        elif path == STANDARD_INPUT or path.exists():
            found.append(Found(path, True))
        else:
            raise StropError(f"{name_of(path)}: no such file or folder")
    return found, others
