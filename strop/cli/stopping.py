"""What a long command does when it is asked to stop."""

import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

# The exit status, as a shell gives it.
INTERRUPTED = 130


@contextmanager
def stopped_by_signals(
    stop: threading.Event, numbers: Iterable[int] = (signal.SIGINT, signal.SIGTERM)
) -> Iterator[None]:
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def ended_at_once_by_ctrl_c() -> Iterator[None]:
    """Let Ctrl-C kill the process, since Python handles no signal in native code. The store is crash-safe."""
    before = signal.getsignal(signal.SIGINT)
    if before != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
