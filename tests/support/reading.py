"""Reads bytes as `strop ingest` would, with no store."""

from pathlib import Path

from strop.importers.formats import read_events
from strop.importers.input_file import InputFile
from strop.importers.options import ReadOptions
from strop_schemas.events.rejection import Rejection
from strop_schemas.run import Run


class Reading:
    """`piece` is how many bytes arrive at once, after the first few."""

    def __init__(self, content, name="file", piece=None, **options):
        content = content.encode() if isinstance(content, str) else content
        head, piece = 64 if piece else len(content), piece or 1
        chunks = [content[:head], *(content[at : at + piece] for at in range(head, len(content), piece))]
        self.file = InputFile(Path(name), iter(chunks), options.get("encoding"))
        self.events = [event for batch in read_events(self.file, ReadOptions(**options)) for event in batch]
        self.runs = [event for event in self.events if isinstance(event, Run)]
        self.rejections = [event for event in self.events if isinstance(event, Rejection)]
        self.causes = [f"{it.origin}: {it.cause}" for it in self.rejections]
        self.unread = [name for name, fields in self.file.columns.items() if not fields]

    def values(self, *fields):
        """Of every run, when nothing was rejected."""
        assert not self.causes
        rows = [tuple(getattr(run, field) for field in fields) for run in self.runs]
        return rows if len(fields) > 1 else [value for (value,) in rows]
