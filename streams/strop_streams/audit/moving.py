"""Moves what an export's events cannot make again: the decisions of older rules."""

from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from strop_processors import versions
from strop_schemas import limits
from strop_schemas.decision import Decision
from strop_schemas.errors import BadEvent, StropError
from strop_schemas.json_codec import load_json
from strop_streams.audit.export_file import UNREADABLE, ExportedHistory, check_version, open_export
from strop_streams.export import HEADER_TYPE
from strop_streams.ledger import Ledger, newer_rules
from strop_streams.log import Log

_DECISIONS_AN_APPEND = 1_000


def carry_over(log: Log, path: Path) -> int:
    """Call it before an operator's file is ingested. Returns how many decisions it added to the log.

    A fold reads the recorded decisions when it meets a partition's first event, so they must be there before any.
    """
    rules_version = _rules_version_of(path)
    if rules_version is None or rules_version == versions.RULES_VERSION == 1:
        return 0
    if rules_version > versions.RULES_VERSION:
        raise newer_rules(rules_version)
    with closing(ExportedHistory(path).ledger) as exported, closing(Ledger()) as recorded:
        if not exported.earlier:
            return 0
        for decisions, _ in log.read_decisions({}):
            recorded.add(decisions)
        missing: Iterator[Decision] = (
            decision for earlier in exported.earlier.values() for decision in earlier if not recorded.holds(decision)
        )
        added, has_events = 0, any(log.ends().values())
        while decisions := list(islice(missing, _DECISIONS_AN_APPEND)):
            if has_events:
                raise StropError(f"{path} holds decisions of older rules, which only a store with no events can take")
            log.append_decisions(decisions)
            added += len(decisions)
    return added


def is_export(path: Path) -> bool:
    """Whether `carry_over` can read it as one."""
    return _rules_version_of(path) is not None


def needs_carrying_over(decision: dict[str, Any]) -> bool:
    """Whether a line of an export holds a decision that other rules made, which its events would not make again."""
    rules_version = evidence.get("rules_version") if isinstance(evidence := decision.get("evidence"), dict) else None
    return rules_version not in (None, versions.RULES_VERSION)


def _rules_version_of(path: Path) -> int | None:
    """Of the release that wrote the export. None if the file is something else."""
    header = None
    if path.is_file():
        with suppress(BadEvent, *UNREADABLE), open_export(path) as file:
            header = load_json(file.readline(limits.TEXT_CHARS))
    if not isinstance(header, dict) or header.get("type") != HEADER_TYPE or "version" not in header:
        return None
    check_version(header, path)
    return version if type(version := header.get("rules_version")) is int else 1
