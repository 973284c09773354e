"""A typed view for each kind of row that learners report.

All kinds share one table, so that a flush is one insert and a new learner needs no migration.
"""

from msgspec import inspect

from strop_schemas.rows import ROW_TYPES, Row

_SCALARS = {
    inspect.BoolType: "Bool",
    inspect.IntType: "Int64",
    inspect.FloatType: "Float64",
    inspect.StrType: "String",
    inspect.LiteralType: "String",
    inspect.AnyType: "String",
    inspect.DateTimeType: "DateTime64(6, \\'UTC\\')",
}


def report_views() -> dict[str, str]:
    """Their SQL, by name."""
    return {f"report_{kind}": report_view(row) for kind, row in sorted(ROW_TYPES.items())}


def report_view(row: type[Row]) -> str:
    fields = inspect.type_info(row)
    assert isinstance(fields, inspect.StructType)
    # A field at a time: one tuple of them all takes five times as long to plan, and is parsed even for unused fields.
    columns = "".join(
        f", JSONExtract(r.body, '{it.encode_name}', '{_column_type(it.type)}') AS `{it.encode_name}`"
        for it in fields.fields
    )
    return f"SELECT agent, key, place{columns} FROM report_rows AS r FINAL WHERE r.kind = '{row.KIND}' AND r.body != ''"


def _column_type(field: inspect.Type) -> str:
    match field:
        case inspect.StructType(fields=fields):
            return f"Tuple({', '.join(f'`{it.encode_name}` {_column_type(it.type)}' for it in fields)})"
        case inspect.CollectionType(item_type=item):
            return f"Array({_column_type(item)})"
        case inspect.DictType(value_type=value):
            return f"Map(String, {_column_type(value)})"
        case inspect.UnionType(types=(known, inspect.NoneType())):
            return f"Nullable({_column_type(known)})" if type(known) in _SCALARS else _column_type(known)
    return _SCALARS[type(field)]
