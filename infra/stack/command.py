"""The `with-stack` command line."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from types import FrameType

from infra.stack.lifecycle import running_stack
from infra.stack.server import StackError

_USAGE = """usage: with-stack COMMAND [ARGUMENT...]

Runs COMMAND with STROP_KAFKA, STROP_CLICKHOUSE and an operator key set, beside a throwaway
Apache Kafka and ClickHouse on loopback. See docs/deployment.md."""

_DRAIN_SECONDS = 20


class _Interrupted(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def main(command: Sequence[str]) -> int:
    """Return the command's exit code, 128 + N after signal N, or 2 if the stack or the command cannot start."""
    if not command or command[0] in ("-h", "--help"):
        print(_USAGE, file=sys.stdout if command else sys.stderr)
        return 0 if command else 2
    _on_stop_signals(_interrupt)
    try:
        if shutil.which(command[0]) is None:
            raise StackError(f"command not found: {command[0]}")
        with running_stack() as stack:
            return _run(command, os.environ | stack.environment)
    except _Interrupted as interruption:
        return 128 + interruption.number
    except (StackError, OSError) as error:
        print(f"with-stack: {error}", file=sys.stderr)
        return 2


def _run(command: Sequence[str], environment: Mapping[str, str]) -> int:
    process = subprocess.Popen(command, env=environment)
    try:
        code = process.wait()
        _on_stop_signals(signal.SIG_IGN)
    except _Interrupted as interruption:
        # A terminal sends Ctrl-C to the command too, and a second one would cut its shutdown short.
        if not (interruption.number == signal.SIGINT and _in_foreground()):
            process.send_signal(interruption.number)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_DRAIN_SECONDS)
        process.kill()
        process.wait()
        raise
    return code if code >= 0 else 128 - code


def _in_foreground() -> bool:
    try:
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:
        return False


def _interrupt(number: int, _: FrameType | None) -> None:
    _on_stop_signals(signal.SIG_IGN)  # Nothing may interrupt the clean-up.
    raise _Interrupted(number)


def _on_stop_signals(handler: signal.Handlers | Callable[[int, FrameType | None], None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
            signal.signal(number, handler)
