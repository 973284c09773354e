"""Sends an operator's event and prints what was decided."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from strop.cli.terminal import print_json, say

if TYPE_CHECKING:
    from strop_schemas.decision import Decision
    from strop_streams.store import Store


def submit(store: "Store", as_json: bool, **fields: Any) -> None:
    """Fields that are None are left out. Raises BadEvent if the event is malformed or the fold refuses it."""
    from strop_schemas.events import Event
    from strop_schemas.json_codec import parse_fields

    event = parse_fields({name: value for name, value in fields.items() if value is not None})
    assert isinstance(event, Event)
    decisions = store.submit([event])
    if as_json:
        print_json(as_json_values(decisions))
        return
    for decision in decisions:
        say(f"{decision.decision_id}  {decision.summary}")


def as_json_values(decisions: Iterable["Decision"]) -> list[dict[str, Any]]:
    return [decision.model_dump(mode="json") for decision in decisions]
