"""Moved to `restoring`."""

from pathlib import Path
from typing import Any

from strop_processors import versions
from strop_streams.audit.export_file import is_export
from strop_streams.audit.restoring import Restore
from strop_streams.log import Log

__all__ = ["carry_over", "is_export", "needs_carrying_over"]


def carry_over(log: Log, path: Path) -> None:
    Restore(path).copy_into(log)


def needs_carrying_over(decision: dict[str, Any]) -> bool:
    rules_version = evidence.get("rules_version") if isinstance(evidence := decision.get("evidence"), dict) else None
    return rules_version not in (None, versions.RULES_VERSION)
