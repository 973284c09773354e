"""`strop doctor`."""

import typer

from strop.cli.calling import call
from strop.cli.commands import AsJson
from strop.cli.terminal import print_json, print_table, warn
from strop_schemas.errors import NotFound

app = typer.Typer()


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check connections, topics, tables and lag."""
    from strop.app.doctor import check_store

    try:
        checks = call(check_store)
    except NotFound as absence:
        warn(f"strop: {absence}")
        checks = []
    if as_json:
        print_json(checks)
    elif checks:
        print_table(("check", "", "finding"), [(it.name, "ok" if it.passed else "FAILED", it.finding) for it in checks])
    if not all(check.passed for check in checks):
        raise typer.Exit(1)
