"""Leaving `with Pool()` terminates its workers at once, so a child of multiprocessing flushes on SIGTERM first."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

_PATIENCE_SECONDS = 0.5
_NO_WAKEUP = -1


def flush_when_terminated(flush: Callable[[], None]) -> None:
    """An agent's own handling of signals is left alone."""

    def flush_and_die(number: int, _: Any) -> None:
        signal.signal(number, signal.SIG_DFL)
        flush()
        signal.raise_signal(number)

    def insist(signals: int) -> None:
        # Python misses a signal that comes just as the main thread starts to wait for a lock, as a pool's worker does
        # between tasks. The pool would then wait for that worker for ever.
        while (number := os.read(signals, 1)) and number[0] != signal.SIGTERM:
            pass
        time.sleep(_PATIENCE_SECONDS)
        while number and signal.getsignal(signal.SIGTERM) is flush_and_die:
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
            time.sleep(_PATIENCE_SECONDS)

    if sys.platform == "win32":
        # There, terminating a process sends it no signal.
        return
    is_main = threading.current_thread() is threading.main_thread()
    if not (is_main and multiprocessing.parent_process() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL):
        return
    if (taken := signal.set_wakeup_fd(_NO_WAKEUP)) != _NO_WAKEUP:
        signal.set_wakeup_fd(taken)
        return
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    signal.signal(signal.SIGTERM, flush_and_die)
    threading.Thread(target=insist, args=(signals,), name="strop-termination", daemon=True).start()

    def start_afresh() -> None:
        """A child's signals must not reach this process's pipe."""
        if (current := signal.set_wakeup_fd(_NO_WAKEUP)) != wakeup:
            signal.set_wakeup_fd(current)
        if signal.getsignal(signal.SIGTERM) is flush_and_die:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    os.register_at_fork(after_in_child=start_afresh)
