"""One request for a page: its filters, which live in the URL, and its lists, which come a page at a time."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

from pydantic import BaseModel, TypeAdapter, ValidationError

from strop.app.core import Operation, Page, Role, Session
from strop.formats import Row, quoted
from strop_schemas.errors import NotFound

Item = TypeVar("Item", bound=BaseModel)
Out = TypeVar("Out")

PAGE_ROWS = 25
RANGES = {"hour": timedelta(hours=1), "day": timedelta(days=1), "week": timedelta(days=7), "month": timedelta(days=30)}

_MOST_DIGITS = 7
_NOT_FILTERS = ("page", "sort", "attention")
# The URL's shorter names for fields of a request.
_FIELDS = {"q": "search", "sort": "order"}


@dataclass
class Listing(Generic[Item]):
    rows: list[Item]
    total: int
    page: int
    size: int
    # The parameter of the URL that holds `page`.
    parameter: str

    def __iter__(self) -> Iterator[Item]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)


def url(path: str, /, **parameters: object) -> str:
    query = urlencode({name: value for name, value in parameters.items() if value not in (None, "")})
    return f"{path}?{query}" if query else path


@dataclass
class Address:
    """All that the frame of a page needs, so that it can be shown to a caller who is not known."""

    path: str
    parameters: Mapping[str, str]
    server: str

    @property
    def agent(self) -> str:
        return self.text("agent")

    @property
    def is_filtered(self) -> bool:
        """The agent only says whose list it is."""
        return any(value for name, value in self.parameters.items() if name not in (*_NOT_FILTERS, "agent"))

    def text(self, name: str) -> str:
        return self.parameters.get(name, "")

    def number(self, name: str) -> int:
        text = self.text(name)
        return int(text) if text.isdecimal() and len(text) <= _MOST_DIGITS else 0

    def link(self, **changes: object) -> str:
        """To this page with other filters. Unless they say otherwise, its main list starts again."""
        return url(self.path, **{**self.parameters, "page": None, **changes})


@dataclass
class Visit(Address):
    session: Session

    @property
    def may_act(self) -> bool:
        return Role.operator in self.session.caller.roles

    def ask(self, operation: Operation[Any, Out], **fields: Any) -> Out:
        return operation(self.session, operation.request(fields))

    def filters(self, operation: Operation[Any, Any], *names: str) -> Row:
        """Those of the URL's parameters, as fields. One that makes no sense is left out, so that old links open."""
        fields: Row = {}
        for name in filter(self.text, names):
            if name == "range":
                with suppress(KeyError):
                    fields.setdefault("since", datetime.now(UTC) - RANGES[self.text(name)])
                continue
            field = _FIELDS.get(name, name)
            annotation = operation.request_type.model_fields[field].rebuild_annotation()
            try:
                fields[field] = TypeAdapter(annotation).validate_python(self.text(name))
            except ValidationError:
                self.session.notify(f"the filter {name} cannot be {quoted(self.text(name))}, so it is left out")
        return fields

    def sort(self, orders: Mapping[str, str]) -> Row:
        """The order that the URL's `sort` names, as a field."""
        return {"order": orders.get(self.text("sort"))}

    def listing(
        self, operation: Operation[Any, Page[Item]], fields: Row, parameter: str = "page", size: int = PAGE_ROWS
    ) -> Listing[Item]:
        """The page that the URL asks for, or the first if there is no such page."""
        # A name may end in a space, but more often one was pasted with it.
        trimmed = {name: it.strip() or None if isinstance(it, str) and it else it for name, it in fields.items()}
        if trimmed != fields:
            with suppress(NotFound):
                if listing := self._listing(operation, fields, parameter, size):
                    return listing
        return self._listing(operation, trimmed, parameter, size)

    def _listing(self, operation: Operation[Any, Page[Item]], fields: Row, parameter: str, size: int) -> Listing[Item]:
        number = self.number(parameter) or 1
        page = self.ask(operation, **fields, limit=size, offset=(number - 1) * size)
        if not page.items and number > 1:
            number, page = 1, self.ask(operation, **fields, limit=size)
        return Listing(page.items, page.total, number, size, parameter)
