"""The learners, in the order in which they see each event."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from strop_processors.learner import Learner


def in_order(*kinds: type[Learner[Any]]) -> Sequence[type[Learner[Any]]]:
    """Raises TypeError unless each comes after all that it needs."""
    for position, kind in enumerate(kinds):
        for needed in kind.needs:
            if needed not in kinds[:position]:
                raise TypeError(f"{kind.__name__} needs {needed.__name__}, which must be registered before it")
    return kinds


# Temporary, while packages are merged and added: the learner in each one's learner.py, if there is one.
_PACKAGES = "patterns flaky quarantine experiments gate routing lessons opportunities regressions cycles convergence"
LEARNERS = in_order(
    *(
        kind
        for package in _PACKAGES.split()
        if (Path(__file__).parent / package / "learner.py").exists()
        for module in [f"strop_processors.{package}.learner"]
        for kind in vars(import_module(module)).values()
        if isinstance(kind, type) and issubclass(kind, Learner) and kind.__module__ == module
    )
)
