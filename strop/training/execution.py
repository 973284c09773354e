"""Runs one command, and says how it went."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Annotated, Any

import msgspec

from strop_schemas import limits
from strop_schemas.errors import StropError
from strop_schemas.run import Amount, Share

_POLL_SECONDS = 0.005
_RESULT_BYTES = 65_536


class _Result(msgspec.Struct):
    """What a command may write, as JSON, to the file that STROP_RESULT names."""

    score: Share | None = None
    cost_usd: Amount | None = None
    tokens: Annotated[int, msgspec.Meta(ge=0, le=int(limits.AMOUNT))] | None = None


def execute(
    arguments: Sequence[str], folder: Path, env: Mapping[str, str], timeout: float, stop: threading.Event
) -> dict[str, Any] | None:
    """The run's fields; None if it was stopped. Whatever the command started ends with it."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch, Path(scratch, "output").open("w+b") as output:
        result, start = Path(scratch, "result.json"), time.perf_counter()
        try:
            process = subprocess.Popen(
                arguments,
                cwd=folder,
                env={**os.environ, **env, "STROP_RESULT": str(result)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            raise StropError(f"cannot run {arguments[0]!r}: {error.strerror}") from None
        try:
            while (code := process.poll()) is None and time.perf_counter() - start < timeout:
                if stop.wait(_POLL_SECONDS):
                    return None
            fields = {"success": code == 0, "duration_ms": round(1_000 * (time.perf_counter() - start), 3)}
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if code is None:
            return fields | {"error": f"Command timed out after {timeout:g} s"}
        error_field = {"error": _tail(output) or f"Command exited with status {code}"} if code else {}
        return fields | _reported(result) | error_field


def _tail(output: IO[bytes]) -> str:
    output.seek(max(0, output.seek(0, os.SEEK_END) - limits.ERROR_CHARS))
    return output.read(limits.ERROR_CHARS).decode(errors="replace").strip()


def _reported(result: Path) -> dict[str, Any]:
    if not result.is_file():
        return {}
    with result.open("rb") as file:
        try:
            return msgspec.structs.asdict(msgspec.json.decode(file.read(_RESULT_BYTES), type=_Result))
        except msgspec.DecodeError as error:
            return {"success": False, "error": f"Invalid STROP_RESULT file: {error}"}
