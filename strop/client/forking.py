"""Keeps the client's threads out of SQLite while the process forks.

A child that inherits an open database believes that it holds the parent's file locks, and can lose what it writes.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Hooks run newest first. These modules lock theirs before a fork, which must wait until `_before` has finished.
import concurrent.futures.thread  # noqa: F401  # isort: skip
import filelock  # noqa: F401  # isort: skip

# A fork goes ahead after this long, rather than hang the agent on a stuck disk.
_PATIENCE_SECONDS = 10

_changed = threading.Condition()
_busy_threads = 0
_forks_waiting = 0

close_before_fork: set[Callable[[], None]] = set()


@contextmanager
def unforked() -> Iterator[None]:
    """No fork happens within the block. Keep it short, and do not nest it."""
    global _busy_threads
    with _changed:
        _changed.wait_for(lambda: not _forks_waiting)
        _busy_threads += 1
    try:
        yield
    finally:
        with _changed:
            _busy_threads -= 1
            _changed.notify_all()


def _before() -> None:
    global _forks_waiting
    with _changed:
        _forks_waiting += 1
        if _changed.wait_for(lambda: not _busy_threads, _PATIENCE_SECONDS):
            while close_before_fork:
                close_before_fork.pop()()


def _after_in_parent() -> None:
    global _forks_waiting
    with _changed:
        _forks_waiting = max(0, _forks_waiting - 1)
        _changed.notify_all()


def _after_in_child() -> None:
    global _changed, _busy_threads, _forks_waiting
    _changed, _busy_threads, _forks_waiting = threading.Condition(), 0, 0
    close_before_fork.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_after_in_parent, after_in_child=_after_in_child)
