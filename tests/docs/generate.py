"""Writes docs/commands.md and docs/events.md from the code: `python -m tests.docs.generate`."""

import inspect
import json
import re

from typer.main import get_command

from strop.app.core import operations
from strop.cli.main import app
from strop_schemas.events import EVENT_TYPES, Event
from strop_schemas.policy import Policy
from tests.docs.pages import DOCS

COMMANDS = """# Commands

Written from the code by `python -m tests.docs.generate`. Each command prints the same with `--help`.

| Exit code | Means |
|---|---|
| 0 | success |
| 1 | a finding, such as rejected rows or a failed check |
| 2 | a wrong call, or something that could not be read or reached |"""

EVENTS = """# Events

Written from the code by `python -m tests.docs.generate`. An event is a JSON object, for [`strop ingest`](files.md) or
[`POST /v1/events`](http.md#post-events). With no `type` it is [a run](wire-format.md#a-run). The other types are below,
and [limits](limits.md) has the sizes. Each has these fields, and all but `policy_set` refuse an unknown one."""

SETTING_FLAGS = {f"--{name.replace('_', '-')}" for name in Policy.model_fields}
TYPES = {"string": "text", "integer": "whole number", "date-time": "ISO 8601 time"}


def _table(header, rows):
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])


def _command_sections(command, name):
    context = command.context_class(command, info_name=name)
    records = [it.get_help_record(context) for it in command.get_params(context)]
    left_out = {"--help"} | (SETTING_FLAGS if name == "strop policy set" else set())
    rows = [(f"`{form}`", " ".join(text.split())) for form, text in records if form.split()[0] not in left_out]
    yield f"## `{name}`"
    yield inspect.cleandoc(command.help)
    yield f"Usage: `{' '.join([name, *command.collect_usage_pieces(context)])}`"
    if rows:
        yield _table(("Argument or option", "Meaning"), rows)
    if name == "strop policy set":
        yield "Each [setting](policy.md#settings) is also an option, with dashes for underscores."
    for word, subcommand in sorted(getattr(command, "commands", {}).items()):
        yield from _command_sections(subcommand, f"{name} {word}")


def commands_page():
    return "\n\n".join([COMMANDS, *_command_sections(get_command(app), "strop")]) + "\n"


def _type(schema):
    if "anyOf" in schema:
        return " or ".join(_type(option) for option in schema["anyOf"] if option.get("type") != "null")
    if "enum" in schema:
        return " or ".join(f"`{value}`" for value in schema["enum"])
    if "items" in schema:
        return f"list of {_type(schema['items'])}"
    if "minimum" in schema and "maximum" in schema:
        return f"{_type({'type': schema['type']})}, {schema['minimum']:,} to {schema['maximum']:,}"
    kind = schema.get("format") or schema.get("type", "object")
    return TYPES.get(kind, kind)


def _field_rows(model):
    rows = {}
    for name, schema in model.model_json_schema()["properties"].items():
        field = model.model_fields[name]
        default = "required" if field.is_required() else f"`{json.dumps(field.default)}`" * (field.default is not None)
        rows[name] = (f"`{name}`", _type(schema), default, field.description or "")
    return rows


def events_page():
    header, shared = ("Field", "Type", "Default", "Meaning"), _field_rows(Event)
    parts = [EVENTS, _table(header, shared.values())]
    for name, model in sorted(EVENT_TYPES.items()):
        sender = "Only an operator may send it." if model.operator_only else "It needs no operator."
        parts += [f"## `{name}`", re.sub("`Policy`", "the [policy](policy.md#settings)", f"{model.__doc__} {sender}")]
        if rows := [row for field, row in _field_rows(model).items() if field != "type" and row != shared.get(field)]:
            parts.append(_table(header, rows))
    return "\n\n".join(parts) + "\n"


def api_page():
    rows = [
        (
            f"`/api/{name}`",
            "acts" if it.is_action else "reads",
            it.role,
            " ".join(it.description.split("\n\n")[0].split()),
        )
        for name, it in operations().items()
    ]
    lead = (
        "# Operations of the JSON API\n\n[HTTP API](http.md#ask-and-act) says how to call them, and a server's "
        "`/docs` has their fields.\n`python -m tests.docs.generate` writes this page."
    )
    return f"{lead}\n\n{_table(('Route', 'It', 'Role', 'Gives or does'), rows)}\n"


GENERATED = {DOCS / "commands.md": commands_page, DOCS / "events.md": events_page, DOCS / "api.md": api_page}

if __name__ == "__main__":
    for page, write in GENERATED.items():
        page.write_text(write(), "utf-8")
