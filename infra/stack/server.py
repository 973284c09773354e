"""A server process that keeps its ports and data across restarts."""

import subprocess
import time
from abc import ABC, abstractmethod
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from infra.stack.ports import is_listening, reserve_port

REPOSITORY = Path(__file__).resolve().parents[2]

_START_SECONDS = 180
_STOP_SECONDS = 30
_LOG_LINES_SHOWN = 20


class StackError(Exception):
    """A part of the stack is missing or did not start."""


class Server(ABC):
    """Owns one process at a time. Leaving the `with` block kills it and frees its ports; `folder` is the caller's."""

    name: str

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder.resolve()
        self.log = self.folder / "server.log"
        self._reservations = ExitStack()
        self._process: subprocess.Popen[bytes] | None = None
        self._watchdog: subprocess.Popen[bytes] | None = None
        self.port = self._reserve_port()

    @abstractmethod
    def _prepare(self) -> list[str]:
        """Write what the server needs into `folder`, and return its command line."""

    @property
    def pid(self) -> int | None:
        """The id of the running process, to freeze or measure it."""
        return self._process.pid if self._process and self._process.poll() is None else None

    def start(self) -> None:
        """Return once the server accepts connections. Does nothing to a running server."""
        self.launch()
        deadline = time.monotonic() + _START_SECONDS
        while not is_listening(self.port):
            if self.pid is None:
                raise self._failure("exited while starting")
            if time.monotonic() > deadline:
                self.kill()
                raise self._failure(f"did not start within {_START_SECONDS} seconds")
            time.sleep(0.05)

    def launch(self) -> None:
        """Begin to start, without waiting."""
        if self.pid is not None:
            return
        self.kill()
        with self.log.open("ab") as log:
            # In a session of its own, so that after Ctrl-C the command can still drain into it.
            self._process = subprocess.Popen(
                self._prepare(),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        # The pipe closes however this process dies, so even `kill -9` leaves no server behind.
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", f"read _; kill -9 {self._process.pid}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def stop(self) -> None:
        """Shut down in good order, or by force if that takes too long."""
        if self._process:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_STOP_SECONDS)
        self.kill()

    def kill(self) -> None:
        """End the process as a crash would."""
        for process in (self._process, self._watchdog):
            if process:
                process.kill()
        for process in (self._watchdog, self._process):
            if process:
                process.communicate()
        self._process = self._watchdog = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._reservations.close()

    def _reserve_port(self) -> int:
        return reserve_port(self._reservations)

    def _failure(self, what: str) -> StackError:
        tail = self.log.read_text(errors="replace").splitlines()[-_LOG_LINES_SHOWN:]
        return StackError("\n".join([f"{self.name} {what}; its log ends:", *tail]))
