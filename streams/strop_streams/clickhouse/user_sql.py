"""Checks SQL that a user typed. `readonly=1` alone still lets chDB read and write files."""

import re

from strop_schemas.errors import StropError
from strop_streams.clickhouse.database import Database

_INSPECTION = re.compile(r"SHOW TABLES|(?:DESCRIBE TABLE|SHOW CREATE (?:TABLE|VIEW)) \w+")
_HARMLESS_TABLE_FUNCTIONS = {"generate_series", "generateseries", "numbers", "values", "zeros"}
_OUTSIDE_FUNCTIONS = re.compile(r"file|catboostevaluate|getclienthttpheader|ai(?:[A-Z]|_).*", re.IGNORECASE)
_TABLES = re.compile(r"\w+|system\.(?:columns|functions|numbers|one|tables)")


def checked_query(database: Database, sql: str) -> str:
    """The one statement in `sql`, as ClickHouse's own parser prints it, if it only reads Strop's tables."""
    statement: str = database.query("SELECT formatQuerySingleLine({sql:String}) AS text", sql=sql)[0]["text"]
    if _INSPECTION.fullmatch(statement):
        return statement
    refusal = "strop sql only reads the views"
    try:
        # Only a SELECT with no INTO OUTFILE and no FORMAT can stand as a subquery.
        tree = database.fetch(f"EXPLAIN AST SELECT * FROM ({statement})", "TabSeparated").decode(errors="replace")
    except StropError:
        raise StropError(f"{refusal}: give one SELECT, with no FORMAT or INTO OUTFILE") from None
    table_functions = {row["name"].lower() for row in database.query("SELECT name FROM system.table_functions")}
    outside = table_functions - _HARMLESS_TABLE_FUNCTIONS
    for node, name in re.findall(r"(?m)^ *(\w+) (\S+)", tree):
        if node == "Function" and (name.lower() in outside or _OUTSIDE_FUNCTIONS.fullmatch(name)):
            raise StropError(f"{refusal}, so {name}() is not allowed")
        if node == "TableIdentifier" and not _TABLES.fullmatch(name.removeprefix(f"{database.name}.")):
            raise StropError(f"{refusal}, so {name} is not allowed")
    return statement
