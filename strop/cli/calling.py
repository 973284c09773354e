"""How a command runs an operation of `strop.app`: on the store itself, or through the server at STROP_URL."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from strop.cli.terminal import print_json, say, warn

if TYPE_CHECKING:
    from pydantic import BaseModel

    from strop.app.core import Operation, Outcome, Page
    from strop.connections.base import Connection

Out = TypeVar("Out")
Item = TypeVar("Item", bound="BaseModel")


@contextmanager
def connected() -> Iterator["Connection"]:
    """A connection whose notices go to standard error. Print after the block, since it may lock the store."""
    from strop.connections.opening import connect

    with connect(lambda notice: warn(f"strop: {notice}")) as connection:
        yield connection


def call(operation: "Operation[Any, Out]", /, **fields: Any) -> Out:
    """`fields` are the request's. Those that are None take their defaults."""
    with connected() as connection:
        return connection.call(operation, **fields)


def call_all(operation: "Operation[Any, Page[Item]]", /, **fields: Any) -> list[Item]:
    """The items of every page."""
    with connected() as connection:
        return connection.call_all(operation, **fields)


def print_decisions(outcome: "Outcome", as_json: bool) -> None:
    if as_json:
        print_json(outcome.decisions)
        return
    for decision in outcome.decisions:
        say(f"{decision.decision_id}  {decision.summary}")
