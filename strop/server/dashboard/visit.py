"""One request for a page: its filters, which live in the URL, and its lists, which come a page at a time."""

from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from strop.formats import Row
from strop_streams.store import Store

PAGE_ROWS = 25

_MOST_DIGITS = 9
_NOT_FILTERS = ("page", "sort", "history", "attention")


class Missing(Exception):
    """The URL names something that the store does not hold."""


@dataclass
class Listing:
    rows: list[Row]
    total: int
    page: int
    size: int
    # The parameter of the URL that holds `page`.
    parameter: str

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)


def url(path: str, /, **parameters: object) -> str:
    query = urlencode({name: value for name, value in parameters.items() if value not in (None, "")})
    return f"{path}?{query}" if query else path


def first_of(rows: list[Row], missing: str) -> Row:
    if not rows:
        raise Missing(missing)
    return rows[0]


def together(*readers: Callable[[], Row]) -> Row:
    """Runs the parts of a page side by side, since planning a query takes one core, and joins what they return."""
    with ThreadPoolExecutor(len(readers), "strop-page") as pool:
        return {name: value for part in pool.map(lambda read: read(), readers) for name, value in part.items()}


@dataclass
class Visit:
    """A filter that makes no sense counts as not set, so that an old or mangled link still shows its page."""

    path: str
    parameters: Mapping[str, str]
    store: Store

    @property
    def agent(self) -> str:
        return self.text("agent")

    @property
    def is_filtered(self) -> bool:
        return any(value for name, value in self.parameters.items() if name not in _NOT_FILTERS)

    def text(self, name: str) -> str:
        return self.parameters.get(name, "")

    def choice(self, name: str, choices: Collection[str]) -> str:
        return self.text(name) if self.text(name) in choices else ""

    def number(self, name: str) -> int:
        text = self.text(name)
        return int(text) if text.isdecimal() and len(text) <= _MOST_DIGITS else 0

    def link(self, **changes: object) -> str:
        """To this page with other filters. Unless they say otherwise, its main list starts again."""
        return url(self.path, **{**self.parameters, "page": None, **changes})

    def where(self, *columns: str, searched: str = "") -> tuple[str, dict[str, str]]:
        """A condition, and its parameters: each column equals its filter, and `searched` holds the filter `q`."""
        values = {column: self.text(column) for column in columns if self.text(column)}
        conditions = [f"{column} = {{{column}:String}}" for column in values]
        if searched and (words := self.text("q").strip()):
            values["q"] = words
            search = "positionCaseInsensitive" if words.isascii() else "positionCaseInsensitiveUTF8"
            conditions.append(f"({' OR '.join(f'{search}({it}, {{q:String}}) > 0' for it in searched.split())})")
        return " AND ".join(conditions) or "true", values

    def listing(
        self, sql: str, values: Mapping[str, Any], order: str, parameter: str = "page", size: int = PAGE_ROWS
    ) -> Listing:
        """The page of a query's rows that the URL asks for, or the first if there is no such page."""
        query = f"SELECT * FROM ({sql}) ORDER BY {order} LIMIT {size}"
        page = self.number(parameter) or 1
        with self.store.database() as database:
            rows, total = database.query_with_total(f"{query} OFFSET {(page - 1) * size}", **values)
            if not rows and page > 1:
                page, (rows, total) = 1, database.query_with_total(query, **values)
        return Listing(rows, total, page, size, parameter)
