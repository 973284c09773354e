"""SQL that a user typed."""

from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import chain, islice
from typing import Literal, cast

from pydantic import Field

from strop.app.core import Request, Session, question

_FORMATS = {"objects": "JSONEachRow", "arrays": "JSONCompactEachRowWithNames"}


class RunSql(Request):
    query: str = Field(
        max_length=100_000, description="One SELECT in ClickHouse SQL, or SHOW TABLES, or DESCRIBE VIEW."
    )
    rows_as: Literal["objects", "arrays"] = Field("objects", description="Arrays follow one of the columns' names.")
    limit: int | None = Field(None, ge=1, le=10**12, description="Stop after so many rows.")


@question()
def run_sql(session: Session, request: RunSql) -> Iterator[bytes]:
    """Queries the views, read-only. The result is JSON Lines."""
    from strop_streams.clickhouse.user_sql import checked_query

    with session.database() as database:
        statement = checked_query(database, request.query)
    most = request.limit and request.limit + (request.rows_as == "arrays")

    def lines() -> Iterator[bytes]:
        with session.database() as database:
            stream = database.stream_lines(statement, _FORMATS[request.rows_as])
            with closing(cast(Generator[bytes], stream)):
                yield from islice(stream, most)

    return _started(session.store.stream(lines))


def _started(lines: Iterator[bytes]) -> Iterator[bytes]:
    """Takes the first line now, so that a query that fails is an error and not a broken stream."""
    first = list(islice(lines, 1))

    def all_lines() -> Iterator[bytes]:
        with closing(cast(Generator[bytes], lines)):
            yield from chain(first, lines)

    return all_lines()
