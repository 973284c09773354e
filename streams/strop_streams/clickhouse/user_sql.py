"""Checks SQL that a user typed. `readonly=1` alone still lets chDB read and write files.

ClickHouse's own parser prints the statement and gives its tree, so what is checked is what runs.
"""

import json
import re
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from strop_schemas.errors import Forbidden, StropError
from strop_streams.clickhouse.database import Database

Node = dict[str, Any]

_INSPECTION = re.compile(r"SHOW TABLES|(?:DESCRIBE TABLE|SHOW CREATE (?:TABLE|VIEW)) (?:\w+|`\w[\w -]*`)")
_SYSTEM_TABLES = {("system", name) for name in ("columns", "functions", "numbers", "one", "tables")}
_CLAUSES = {"format_ast": "FORMAT (use --format)", "out_file": "INTO OUTFILE"}
_GENERATORS = {"generate_series", "generateseries", "numbers", "sqlstandardvalues", "values", "zeros"}
# In the columns that values() declares, these would bring expressions that no parser has shown yet.
_COLUMN_EXPRESSIONS = re.compile(r"(?i)\b(?:default|materialized|alias|ephemeral|ttl|codec|settings)\b")

# Functions of these kinds may read files, call other servers or show the server's settings. New ones are refused too.
_OUTSIDE_FUNCTIONS = """
SELECT lower(f.name) AS name FROM system.functions AS f
LEFT JOIN system.functions AS original ON original.name = f.alias_to
WHERE f.origin != 'System' OR f.name ILIKE 'file%' OR f.name ILIKE 'catboost%'
    OR if(f.alias_to = '', f.categories, original.categories) IN (
        'AI', 'Dictionary', 'Embedded Dictionary', 'Introspection', 'Machine Learning', 'Natural Language Processing',
        'Other', 'Time Series'
    )
"""
# Those among them that only compute.
_HARMLESS_FUNCTIONS = re.compile(
    r"bar|bytesize|countdigits|currentdatabase|defaultvalueofargumenttype|digits|(?:finalize|initialize)aggregation"
    r"|formatreadable\w+|getsubcolumn|identity|ignore|indexhint|isconstant|materialize|minsamplesize\w+|neighbor"
    r"|parse(?:readable\w+|timedelta|iso8601duration)|revision|rownumberin\w+|running\w+|series\w+|throwif|totypename"
    r"|transform|variant\w+|version|visiblewidth"
)


def checked_query(database: Database, sql: str) -> str:
    """The one statement in `sql`, if it only reads Strop's tables. Raises StropError with the reason otherwise."""
    statement = _parsed(database, sql)
    if _INSPECTION.fullmatch(statement):
        return statement
    if not re.match(r"\(*(?:SELECT|WITH|EXPLAIN) ", statement):
        raise _refusal(statement.split()[0])
    try:
        tree = _tree(database, statement)
    except RecursionError:
        raise StropError("the query is nested too deeply") from None
    query = tree.get("query", {}) if tree["type"] == "ExplainQuery" else tree
    if query.get("type") not in ("SelectWithUnionQuery", "SelectIntersectExceptQuery"):
        raise _refusal("anything but SELECT")
    rules = _Rules(database)
    for node in _nodes(tree):
        rules.check(node)
    if database.agents is not None:
        _check_confined(database, tree)
    return statement


def _check_confined(database: Database, tree: Node) -> None:
    """Filters hide other agents' rows. These would still count them, or run a condition on them before the filter."""
    query = "SELECT name FROM system.tables WHERE database = currentDatabase() AND engine != 'View'"
    closed = {row["name"] for row in database.query(query)}
    for node in _nodes(tree):
        is_name = node.get("type") in ("TableIdentifier", "Identifier")
        name = tuple(node.get("name_parts") or [node["name"]]) if is_name else ("",)
        if node.get("type") == "ExplainQuery" or "prewhere" in node:
            raise Forbidden("a token for some agents cannot use EXPLAIN or PREWHERE")
        if name[-1] in closed or name in {("system", "tables"), ("system", "columns")}:
            raise Forbidden(f"a token for some agents reads the views, and not {'.'.join(name)}: see SHOW TABLES")


def _parsed(database: Database, sql: str) -> str:
    try:
        sql.encode()
        return str(database.query("SELECT formatQuerySingleLine({sql:String}) AS text", sql=sql)[0]["text"])
    except UnicodeEncodeError:
        raise StropError("the query is not valid UTF-8") from None
    except StropError as error:
        # A syntax error ends by quoting the query above, which the user did not write.
        raise type(error)(str(error).partition(": In scope SELECT formatQuery")[0]) from None


def _tree(database: Database, statement: str) -> Node:
    if not database.query("SELECT 1 FROM system.functions WHERE name = 'parseQueryToJSON'"):
        # A 26.3 server cannot give the tree, so chDB parses the statement as that server printed it.
        with closing(Database.embedded(":memory:")) as parser:
            return _tree_from(parser, statement)
    return _tree_from(database, statement)


def _tree_from(parser: Database, statement: str) -> Node:
    (row,) = parser.query("SELECT parseQueryToJSON({sql:String}) AS tree", sql=statement)
    return dict(json.loads(row["tree"]))


def _refusal(what: str) -> StropError:
    return StropError(f"strop sql only reads the views, so {what} is not allowed")


def _nodes(tree: Node) -> Iterator[Node]:
    waiting: list[Any] = [tree]
    while waiting:
        part = waiting.pop()
        if isinstance(part, dict):
            yield part
            waiting += part.values()
        elif isinstance(part, list):
            waiting += part


def _arguments(call: Node) -> list[Node]:
    return [*call.get("parameters", {}).get("children", ()), *call.get("arguments", {}).get("children", ())]


def _text_of(node: Node) -> str | None:
    is_text = node["type"] == "Literal" and node["value"]["field_type"] == "String"
    return str(node["value"]["value"]) if is_text else None


class _Rules:
    def __init__(self, database: Database) -> None:
        self._database = database.name
        names = {row["name"] for row in database.query(_OUTSIDE_FUNCTIONS)}
        self._outside = {name for name in names if not _HARMLESS_FUNCTIONS.fullmatch(name)}
        names = {row["name"].lower() for row in database.query("SELECT name FROM system.table_functions")}
        self._outside_tables = names - _GENERATORS - {"format"}
        self._databases = {row["name"] for row in database.query("SELECT name FROM system.databases")}

    def check(self, node: Node) -> None:
        for key, clause in _CLAUSES.items():
            if key in node:
                raise _refusal(clause)
        match node.get("type"):
            case "SetQuery":
                raise _refusal("SETTINGS")
            case "TableIdentifier":
                self._check_table(node)
            case "TableExpression" if "table_function" in node:
                if (name := node["table_function"]["name"]).lower() not in _GENERATORS:
                    raise _refusal(f"{name}()")
            case "Function":
                self._check_call(node["name"], _arguments(node))
            case "ColumnsApplyTransformer" if node.get("func_name"):
                self._check_call(node["func_name"], _arguments(node))
            case "Identifier" if "alias" in node:
                # The alias may stand wherever a function's or a table's name can.
                self._check_as_table(node)
                if node["name"].lower() in self._outside:
                    raise _refusal(f"{node['name']}()")

    def _check_call(self, name: str, arguments: list[Node]) -> None:
        lowered = name.lower()
        first: Node = arguments[0] if arguments else {"type": None}
        if lowered in self._outside or lowered in self._outside_tables:
            raise _refusal(f"{name}()")
        # The table function of this name starts with the name of a format.
        if lowered == "format" and "{" not in (_text_of(first) or ""):
            raise _refusal("format() without a literal pattern such as '{}'")
        if lowered.endswith("values") and lowered in _GENERATORS:
            is_literal = first["type"] == "Literal" or first.get("name") == "tuple"
            if not is_literal or _COLUMN_EXPRESSIONS.search(_text_of(first) or ""):
                raise _refusal("values() with more than the names and types of its columns")
        # arrayMap and its kin take a function by its bare name.
        if (
            first["type"] == "Identifier"
            and lowered.startswith(("array", "map"))
            and first["name"].lower() in self._outside
        ):
            raise _refusal(f"{first['name']}()")
        # What follows IN may be a table.
        if re.fullmatch(r"(?:global)?(?:not)?(?:null)?in(?:ignoreset)?", lowered):
            for argument in arguments[1:]:
                self._check_as_table(argument)

    def _check_as_table(self, node: Node) -> None:
        if node["type"] == "Identifier" and node.get("name_parts", [None])[0] in self._databases:
            self._check_table(node)

    def _check_table(self, node: Node) -> None:
        """chDB takes a name that is no table for the path of a file."""
        *database, table = parts = tuple(node.get("name_parts") or [node["name"]])
        is_own = database in ([], [self._database]) and re.fullmatch(r"\w[\w -]*", table)
        if not is_own and parts not in _SYSTEM_TABLES:
            raise _refusal(node["name"])
