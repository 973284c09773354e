"""Filters, order and paging, the same for every list."""

from collections.abc import Sequence
from datetime import datetime
from types import UnionType
from typing import Annotated, Any, Generic, Literal, Self, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, Field

from strop.app.core.models import Request, Result
from strop.app.core.session import Session
from strop.formats import Row, quoted
from strop_schemas.errors import StropError
from strop_schemas.fields import Name, Text, Timestamp

Item = TypeVar("Item", bound=BaseModel)

LONGEST_PAGE = 10_000


class Listing(Request):
    agent: Name | None = Field(None, description="Only this agent's.")
    search: Text | None = Field(None, description="Only those that hold this text, in any case.")
    order: Name | None = Field(None, description="A field to sort by, with `-` before it for the highest first.")
    limit: int = Field(50, ge=1, le=LONGEST_PAGE)
    offset: int = Field(0, ge=0, le=10**9)


class TimedListing(Listing):
    since: Timestamp | None = Field(None, description="From this time on.")
    until: Timestamp | None = Field(None, description="Before this time.")


class Page(Result, Generic[Item]):
    items: list[Item]
    total: int = Field(description="How many match, on all pages.")
    next_offset: int | None = Field(description="The `offset` of the next page, if there is one.")


class Filter:
    """An SQL condition from the fields that a listing has set. `str` gives its text, `parameters` its values."""

    def __init__(self, request: Listing) -> None:
        self.request = request
        self.parameters: dict[str, Any] = {}
        self._conditions: list[str] = []
        self.equal("agent")

    def add(self, condition: str, /, **parameters: Any) -> Self:
        self._conditions.append(f"({condition})")
        self.parameters |= parameters
        return self

    def equal(self, *names: str) -> Self:
        """Each is a text or Boolean field of the request, and a column."""
        for name in names:
            if (value := getattr(self.request, name)) is not None:
                kind = "Bool" if isinstance(value, bool) else "String"
                self.add(f"{name} = {{{name}:{kind}}}", **{name: value})
        return self

    def search(self, *columns: str) -> Self:
        if text := (self.request.search or "").strip():
            find = "positionCaseInsensitive" if text.isascii() else "positionCaseInsensitiveUTF8"
            # A sum, since OR and NULL make ClickHouse copy out the rows that are left, which costs more than a search.
            found = (f"{find}(assumeNotNull({column}), {{search:String}})" for column in columns)
            self.add(f"{' + '.join(found)} > 0", search=text)
        return self

    def between(self, column: str, until_column: str | None = None) -> Self:
        """For a `TimedListing`."""
        for name, comparison in (("since", f"{column} >="), ("until", f"{until_column or column} <")):
            if moment := getattr(self.request, name):
                bound = {name: round(moment.timestamp() * 1000)}
                self.add(f"{comparison} fromUnixTimestamp64Milli({{{name}:Int64}})", **bound)
        return self

    def __str__(self) -> str:
        return " AND ".join(self._conditions) or "true"


def paged(
    session: Session, item: type[Item], select: str, where: Filter, order: str, is_wide: bool = False
) -> Page[Item]:
    """`select` stops before WHERE. `order` is the default and breaks ties, so it must leave none.

    `is_wide` is for rows that cost far more to read than to find.
    """
    rows, total = rows_of_page(session, item, select, where, order, is_wide)
    return as_page([item.model_validate(row) for row in rows], total, where.request)


def rows_of_page(
    session: Session, item: type[BaseModel], select: str, where: Filter, order: str, is_wide: bool = False
) -> tuple[list[Row], int]:
    """With the total. The request may order by any plain field of `item`."""
    request = where.request
    if request.order:
        column, is_descending = _sort_field(item, request.order)
        order = f"{column} {'DESC' if is_descending else 'ASC'}, {order}"
    sql = f"{select} WHERE {where} ORDER BY {order} LIMIT {request.limit} OFFSET {request.offset}"
    with session.database() as database:
        return (database.query_then_count if is_wide else database.query_with_total)(sql, **where.parameters)


def page_of(items: Sequence[Item], request: Listing) -> Page[Item]:
    """For a list that was filtered and put in its default order in Python."""
    if request.order and items:
        name, is_descending = _sort_field(type(items[0]), request.order)
        known = [it for it in items if getattr(it, name) is not None]
        known.sort(key=lambda it: getattr(it, name), reverse=is_descending)
        items = known + [it for it in items if getattr(it, name) is None]
    return as_page(list(items[request.offset : request.offset + request.limit]), len(items), request)


def as_page(items: list[Item], total: int, request: Listing) -> Page[Item]:
    end = request.offset + request.limit
    return Page.model_construct(items=items, total=total, next_offset=end if end < total else None)


def _sort_field(item: type[BaseModel], order: str) -> tuple[str, bool]:
    names = [name for name, field in item.model_fields.items() if _is_sortable(field.annotation)]
    if (name := order.removeprefix("-")) not in names:
        raise StropError(f"order: {quoted(name)} is not one of {', '.join(names)}")
    return name, name != order


def _is_sortable(annotation: Any) -> bool:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType, Annotated):
        return _is_sortable(parts[0])
    return origin is Literal or annotation in (str, int, float, bool, datetime)
