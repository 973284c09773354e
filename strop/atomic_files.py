"""Small files that must never be seen half written."""

import os
from pathlib import Path
from tempfile import NamedTemporaryFile


def replace_file(path: Path, content: bytes) -> None:
    """Write a file that only its owner may read. If this fails, the old file stands and no draft is left."""
    draft = NamedTemporaryFile(dir=path.parent, delete=False)  # noqa: SIM115
    try:
        with draft:
            draft.write(content)
            draft.flush()
            os.fsync(draft.fileno())
        Path(draft.name).replace(path)
    finally:
        Path(draft.name).unlink(missing_ok=True)
