"""Sends an operator's event and prints what was decided."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from strop.terminal import print_json, say

if TYPE_CHECKING:
    from strop_streams.store import Store

Note = Annotated[str | None, typer.Option("--note", help="Why, for the record.")]


def submit(store: "Store", as_json: bool, **fields: Any) -> None:
    """Fields that are None are left out. Raises BadEvent if the event is malformed or the fold refuses it."""
    from strop_schemas.events import Event
    from strop_schemas.json_codec import parse_fields

    event = parse_fields({name: value for name, value in fields.items() if value is not None})
    assert isinstance(event, Event)
    decisions = store.submit([event])
    if as_json:
        print_json([decision.model_dump(mode="json") for decision in decisions])
        return
    for decision in decisions:
        say(f"{decision.decision_id}  {decision.summary}")
