"""The OpenAPI description of the operations of `strop.app`."""

from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, Field
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from strop.app.core import Operation, Role, operations
from strop.connections.remote import NOTICES_HEADER, PREFIX
from strop_schemas import limits

Schema = dict[str, Any]

_REFERENCE = "#/components/schemas/{model}"
_SCALARS = ("string", "integer", "number", "boolean", "null")


class Problem(BaseModel):
    detail: str = Field(description="The cause, for a person.")
    kind: Literal["invalid", "forbidden", "not_found", "ambiguous", "refused", "unavailable"]


@cache
def query_fields(operation: Operation[Any, Any]) -> dict[str, bool] | None:
    """If it is a question whose fields all fit in a query string: whether each is a list, given once for each item."""
    schema = operation.request_type.model_json_schema()

    def types(field: Schema) -> set[str | None]:
        if "$ref" in field:
            return {schema["$defs"][field["$ref"].rpartition("/")[2]].get("type")}
        if field.get("maxLength", 0) > limits.TEXT_CHARS:
            return {None}
        parts = [*field.get("anyOf", ()), *([field["items"]] if "items" in field else ())]
        return ({field.get("type")} if "anyOf" not in field else set()).union(*map(types, parts))

    by_name = {name: types(field) for name, field in schema["properties"].items()}
    if operation.is_action or any(it - {*_SCALARS, "array"} for it in by_name.values()):
        return None
    return {name: "array" in it for name, it in by_name.items()}


def describe_operations() -> tuple[Schema, Schema]:
    """The paths, and the schemas that they refer to."""
    every = operations().values()
    models: list[tuple[type[BaseModel], JsonSchemaMode]] = [(Problem, "serialization")]
    models += [(it.request_type, "validation") for it in every]
    models += [(it.answer_type, "serialization") for it in every if not it.is_stream]
    references, found = models_json_schema(models, ref_template=_REFERENCE)
    definitions, problem, paths = found["$defs"], _json(references[Problem, "serialization"]), {}
    for operation in every:
        request = references[operation.request_type, "validation"]
        success = _STREAM if operation.is_stream else _json(references[operation.answer_type, "serialization"])
        roles = ", ".join(it for it in Role if it is Role.operator or operation.allows(frozenset([it])))
        entry = {
            "operationId": operation.name,
            "tags": [operation.topic],
            "summary": operation.description.partition("\n")[0],
            "description": f"{operation.description}\n\nRoles: {roles}.",
            "security": [{"HTTPBearer": []}],
            "responses": {
                "200": {"description": "The answer.", **success},
                "4XX": {"description": "Refused, and nothing was changed.", **problem},
                "503": {"description": "The store is away: send the same again.", **problem},
            },
        }
        if query_fields(operation) is not None:
            method = {"get": entry | {"parameters": _parameters(definitions[request["$ref"].rpartition("/")[2]])}}
        else:
            method = {"post": entry | {"requestBody": _json(request)}}
        paths[f"{PREFIX}/{operation.name}"] = method
    return paths, definitions


_STREAM = {
    "content": {"application/octet-stream": {}},
    "headers": {NOTICES_HEADER: {"description": "A JSON list of notices.", "schema": {"type": "string"}}},
}


def _json(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}


def _parameters(request: Schema) -> list[Schema]:
    """A query string has no null: a field is left out instead."""
    parameters = []
    for name, field in request["properties"].items():
        schema = {key: it for key, it in field.items() if it is not None and key != "description"}
        if "anyOf" in schema:
            schema["anyOf"] = [it for it in schema["anyOf"] if it.get("type") != "null"]
        described = {"description": field.get("description", ""), "required": name in request.get("required", ())}
        parameters.append({"name": name, "in": "query", "schema": schema, **described})
    return parameters
