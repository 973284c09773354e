"""Starts processes, and says what they cost."""

import compileall
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from strop_streams.settings import Settings

ROOT = Path(__file__).parents[1]


@dataclass(frozen=True)
class Cost:
    """Of a whole process: every thread, the kernel's share, and start-up."""

    cpu_seconds: float
    seconds: float
    peak_mb: float


class Process:
    def __init__(
        self, module: str, arguments: tuple[object, ...], environment: Mapping[str, str], python: str = sys.executable
    ) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._started = time.monotonic()
        command = [python, "-m", module, *map(str, arguments)]
        self.popen = subprocess.Popen(
            command, cwd=ROOT, env=environment, stdout=subprocess.DEVNULL, stderr=self._errors
        )

    def finish(self) -> Cost:
        _, status, usage = os.wait4(self.popen.pid, 0)
        self.popen.returncode = os.waitstatus_to_exitcode(status)
        with self._errors:
            if self.popen.returncode:
                self._errors.seek(0)
                raise RuntimeError(f"{self.popen.args!r} failed: {self._errors.read().decode()[-2000:]}")
        return Cost(usage.ru_utime + usage.ru_stime, time.monotonic() - self._started, usage.ru_maxrss / 1024)

    def is_running(self) -> bool:
        # Popen.poll would collect the process, and its resource usage with it.
        return os.waitid(os.P_PID, self.popen.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None

    def stop(self) -> Cost:
        os.kill(self.popen.pid, signal.SIGTERM)
        return self.finish()


@dataclass(frozen=True)
class Bench:
    """A folder for files, and the environment of one store."""

    folder: Path
    environment: dict[str, str]

    @property
    def settings(self) -> Settings:
        return Settings.from_environment(self.environment)

    def start(self, *arguments: object, module: str = "strop", python: str = sys.executable) -> Process:
        return Process(module, arguments, self.environment, python)

    def strop(self, *arguments: object) -> Cost:
        return self.start(*arguments).finish()


@contextmanager
def new_bench(variables: Mapping[str, str] | None = None) -> Iterator[Bench]:
    """With an embedded store, unless the variables name another."""
    # An installed package has its bytecode, and a checkout may not.
    for package in ("strop", "schemas", "streams", "processors"):
        compileall.compile_dir(ROOT / package, quiet=1)
    with tempfile.TemporaryDirectory(prefix="strop-bench-") as name:
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("STROP_")}
        yield Bench(Path(name), inherited | {"STROP_HOME": f"{name}/home", **(variables or {})})


def show(*cells: Any) -> None:
    print(f"{cells[0]:<46}", *(f"{cell:>20}" for cell in cells[1:]), flush=True)
