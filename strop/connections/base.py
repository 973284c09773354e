"""What both kinds of connection do."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from pydantic import BaseModel

from strop.app.core import Answer, Operation, Page, Request
from strop.app.core.paging import LONGEST_PAGE

if TYPE_CHECKING:
    from strop_schemas.events import AnyEvent
    from strop_streams.store import Store

In = TypeVar("In", bound=Request)
Out = TypeVar("Out")
Item = TypeVar("Item", bound=BaseModel)


class EventSink(Protocol):
    """What importing a file needs of a store. `Store` documents each."""

    def pack(self, events: "Sequence[AnyEvent]") -> "Sequence[AnyEvent]": ...

    def append_new(self, events: "Sequence[AnyEvent]") -> "Sequence[AnyEvent]": ...

    def learn(self, on_progress: Callable[[int], None] | None = None) -> None: ...


class Connection(ExitStack, ABC):
    """A context manager. Read a stream to its end inside the block."""

    # Set once the store is open. Always None through a server.
    store: "Store | None" = None

    def __init__(self, on_notice: Callable[[str], None]) -> None:
        super().__init__()
        self._on_notice = on_notice
        self._told: set[str] = set()

    @abstractmethod
    def answer(self, operation: Operation[In, Out], request: In) -> Answer[Out]: ...

    @abstractmethod
    def events(self) -> EventSink:
        """Creates the embedded store, if there is none."""

    def call(self, operation: Operation[Any, Out], /, **fields: Any) -> Out:
        """`fields` are the request's. Those that are None take their defaults."""
        answer = self.answer(operation, operation.request(fields))
        for notice in answer.notices:
            self.notify(notice)
        return answer.data

    def call_up_to(self, operation: Operation[Any, Page[Item]], most: float, /, **fields: Any) -> Page[Item]:
        """The first `most` items as one page, however many requests that takes."""
        whole = self.call(operation, **fields, limit=min(most, LONGEST_PAGE))
        while whole.next_offset is not None and (wanted := most - len(whole.items)) > 0:
            page = self.call(operation, **fields, limit=min(wanted, LONGEST_PAGE), offset=whole.next_offset)
            whole.items, whole.next_offset = whole.items + page.items, page.next_offset
        return whole

    def call_all(self, operation: Operation[Any, Page[Item]], /, **fields: Any) -> list[Item]:
        """The items of every page."""
        return self.call_up_to(operation, math.inf, **fields).items

    def notify(self, notice: str) -> None:
        if notice not in self._told:
            self._told.add(notice)
            self._on_notice(notice)
