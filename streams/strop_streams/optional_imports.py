"""Keeps libraries from loading what they can use but Strop never asks of them, which would slow every command."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module


class _Refuser:
    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in self._names:
            raise ModuleNotFoundError(f"Strop does without {name}", name=name)


@contextmanager
def as_if_not_installed(*names: str) -> Iterator[None]:
    """For every thread, unless the module is loaded already. Keep it short: `find_spec` raises too."""
    sys.meta_path.insert(0, refuser := _Refuser(names))
    try:
        yield
    finally:
        sys.meta_path.remove(refuser)


def load_chdb_without_arrow() -> None:
    """Call it while no other thread imports Arrow. The fold still can, later."""
    with as_if_not_installed("pyarrow"):
        import_module("chdb.state")


def load_arrow_without_pandas() -> None:
    """Arrow looks for pandas once, as it makes its first array. Not for an agent's process, which may use both."""
    with as_if_not_installed("pandas"):
        import_module("pyarrow").array([])
