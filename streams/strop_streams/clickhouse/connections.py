"""A pool of ClickHouse connections, each set up for one use, and ClickHouse's errors in one line."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from enum import Enum, auto
from typing import Any

from clickhouse_connect.driver import Client
from clickhouse_connect.driver.binding import format_query_value, quote_identifier
from clickhouse_connect.driver.exceptions import ClickHouseError, OperationalError
from urllib3.exceptions import HTTPError

from strop_schemas.errors import Forbidden, StropError, Unreachable

# Names in which `*` stands for any text. None is every agent.
Agents = tuple[str, ...] | None


class Use(Enum):
    WRITING = auto()
    READING = auto()
    USER_SQL = auto()


# The server is overloaded, restarting or without its Keeper, and the same request can work later.
_PASSING_TROUBLE = re.compile(
    r"\((?:TOO_MANY_PARTS|TOO_MANY_SIMULTANEOUS_QUERIES|NOT_ENOUGH_SPACE|TABLE_IS_READ_ONLY|QUERY_WAS_CANCELLED|ABORTED"
    r"|SERVER_OVERLOADED|CANNOT_SCHEDULE_TASK|CANNOT_ALLOCATE_MEMORY|SOCKET_TIMEOUT|NETWORK_ERROR|KEEPER_EXCEPTION"
    r"|UNKNOWN_STATUS_OF_INSERT|TOO_FEW_LIVE_REPLICAS|DEADLOCK_AVOIDED|QUOTA_EXCEEDED)\)"
)
# These pass too, unless a user's own query asked for too much.
_OVER_A_LIMIT = re.compile(r"\((?:MEMORY_LIMIT_EXCEEDED|TIMEOUT_EXCEEDED|TOO_SLOW)\)")

_JSON_OUTPUT = {
    "output_format_json_quote_64bit_integers": 0,
    "output_format_json_escape_forward_slashes": 0,
    "output_format_json_validate_utf8": 1,
    "date_time_output_format": "iso",
}
# Set where the user's profile allows. `readonly` comes last, since 1 refuses every later change.
_PREFERRED: dict[Use, Mapping[str, Any]] = {
    Use.WRITING: {},
    Use.READING: {
        **_JSON_OUTPUT,
        # Compiling stalls a query now and then for longer than it ever saves Strop's own.
        "compile_expressions": 0,
        "compile_aggregate_expressions": 0,
        "compile_sort_description": 0,
        "readonly": 2,
    },
    Use.USER_SQL: {**_JSON_OUTPUT, "readonly": 1},
}
# A snapshot vouches for the rows before it, so an insert must be stored when it returns. And it must be stored even if
# it equals an earlier one, whose rows may have been deleted since.
_WHOLE_INSERTS = {
    "async_insert": 0,
    "insert_deduplicate": 0,
    "deduplicate_insert": "disable",
    # One insert has rows for each of a worker's Kafka partitions.
    "max_partitions_per_insert_block": 0,
}
# Keeps a user's conditions above the views. Pushed down, they could meet another agent's row and quote it in an error.
_NO_PUSHDOWN = {"query_plan_filter_push_down": 0, "query_plan_merge_filters": 0, "optimize_move_to_prewhere": 0}

_TABLES = """
SELECT name, name IN (SELECT table FROM system.columns WHERE database = currentDatabase() AND name = 'agent')
FROM system.tables WHERE database = currentDatabase() AND engine != 'View'
"""


def may_set(client: Client, name: str) -> bool:
    """False for a setting that this release lacks, or that the user's profile fixes."""
    return name in client.server_settings and not client.server_settings[name].readonly


class Connections:
    """Safe to share between threads."""

    def __init__(self, connect: Callable[[], Client], database: str, address: str, is_embedded: bool) -> None:
        self.connect, self.database, self.address, self.is_embedded = connect, database, address, is_embedded
        self._idle: defaultdict[tuple[Use, Agents], list[Client]] = defaultdict(list)

    @contextmanager
    def client(self, use: Use, agents: Agents) -> Iterator[Client]:
        idle = self._idle[use, agents]
        try:
            try:
                client = idle.pop()
            except IndexError:
                client = self._open(use, agents)
            try:
                yield client
            finally:
                idle.append(client)
        except ClickHouseError as error:
            raise self._in_one_line(error, use) from None
        except HTTPError:
            raise Unreachable(f"ClickHouse at {self.address} stopped answering") from None

    def close(self) -> None:
        for clients in list(self._idle.values()):
            while clients:
                clients.pop().close()

    def _open(self, use: Use, agents: Agents) -> Client:
        client = self.connect()
        try:
            if not client.command(f"EXISTS DATABASE {quote_identifier(self.database)}"):
                client.command(f"CREATE DATABASE IF NOT EXISTS {quote_identifier(self.database)}")
            client.database = self.database
            self._configure(client, use, agents)
        except BaseException:
            client.close()
            raise
        return client

    def _configure(self, client: Client, use: Use, agents: Agents) -> None:
        required: dict[str, Any] = {}
        if use is Use.WRITING:
            if agents is not None:
                raise Forbidden("a connection that is confined to some agents cannot write")
            if client.server_settings["readonly"].value != "0":
                raise Forbidden(f"this needs to write to ClickHouse at {self.address}, and its user may only read")
            required = _WHOLE_INSERTS
        elif agents is not None:
            required = {"additional_table_filters": self._table_filters(client, agents)}
            required |= _NO_PUSHDOWN if use is Use.USER_SQL else {}
        elif use is Use.READING and self.is_embedded and may_set(client, "analyzer_inline_views"):
            # Saves a quarter of the planning. ClickHouse calls it experimental, so it is only used where it is tested.
            required = {"analyzer_inline_views": 1}
        for name, value in required.items():
            if may_set(client, name):
                client.set_client_setting(name, value)
            elif name in client.server_settings and client.server_settings[name].value != str(value):
                raise StropError(f"Strop must set {name} in ClickHouse, and its user's profile does not allow that")
        for name, value in _PREFERRED[use].items():
            if may_set(client, name):
                client.set_client_setting(name, value)

    def _table_filters(self, client: Client, agents: tuple[str, ...]) -> dict[str, str]:
        """ClickHouse applies each wherever its table is read, inside views too. A table with no agents looks empty."""
        patterns = [re.sub(r"([\\%_])", r"\\\1", agent).replace("*", "%") for agent in agents]
        condition = " OR ".join(f"agent LIKE {format_query_value(pattern)}" for pattern in patterns) or "0"
        tables = client.query(_TABLES).result_rows
        return {f"{self.database}.{table}": condition if has_agents else "0" for table, has_agents in tables}

    def _in_one_line(self, error: ClickHouseError, use: Use) -> StropError:
        if "DB::Exception" not in str(error):
            untrusted = ", or STROP_CLICKHOUSE_CA does not vouch for it" * ("CERTIFICATE_VERIFY" in str(error))
            if isinstance(error, OperationalError) or re.search(r"\b50[234]\b", str(error)):
                return Unreachable(f"ClickHouse at {self.address} does not answer{untrusted}")
        cause = re.sub(r"(?s)^.*?DB::Exception: | \(version .*$| \(for url .*$", "", str(error))
        name = cause[-100:]
        passes = _PASSING_TROUBLE.search(name) or (use is not Use.USER_SQL and _OVER_A_LIMIT.search(name))
        return (Unreachable if passes else StropError)(f"ClickHouse: {' '.join(cause.split())[:1000]}")
