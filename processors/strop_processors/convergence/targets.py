"""What a change was aimed at. A regression anywhere else is interference."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

PATTERN, CATEGORY = "pattern:", "category:"


def parse_targets(text: str | None) -> list[str]:
    return [target for part in (text or "").split(",") if (target := part.strip())]


def is_targeted(task: str, failures: Collection[str], targets: Sequence[str]) -> bool:
    """`failures` names the task's failures on either side, as `pattern:ID` and `category:NAME`.

    Only `*` and `?` are wildcards, since the names of parameterised tests are full of brackets.

    >>> is_targeted("refund[eu]", (), ["refund[*]"]), is_targeted("login", ["category:timeout"], ["category:timeout"])
    (True, True)
    """
    return any(
        any(failure.startswith(target) for failure in failures)
        if target.startswith(PATTERN)
        else target in failures or fnmatchcase(task, target.replace("[", "[[]"))
        for target in targets
    )
