"""An export among the files to ingest: it must be whole, and must give its decisions again."""

from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from pydantic_core import from_json

from strop.importers.input_file import InputFile, Unreadable, name_of
from strop_schemas import limits
from strop_schemas.errors import StropError

if TYPE_CHECKING:
    from strop_streams.audit.restoring import Restore


def starts_an_export(file: InputFile) -> bool:
    with suppress(ValueError):
        first = from_json(file.head[: limits.TEXT_CHARS].lstrip().partition(b"\n")[0])
        return isinstance(first, dict) and first.get("type") == "export" and "version" in first
    return False


def checked_export(path: Path, file: InputFile, cleanup: ExitStack) -> "tuple[Restore, Path]":
    """The checked export, and a path to read it from again even if it came through a pipe. Raises Unreadable."""
    from strop_streams.audit.export_file import is_export
    from strop_streams.audit.restoring import Restore

    if not is_export(path):
        path = Path(cleanup.enter_context(TemporaryDirectory(prefix="strop-")), "export.jsonl")
        with path.open("wb") as copy:
            copy.writelines(file.chunks)
    try:
        return Restore(path), path
    except StropError as error:
        raise Unreadable(str(error).replace(name_of(path), "the export")) from None
