"""`strop doctor`."""

from dataclasses import asdict

import typer

from strop.cli.commands import AsJson
from strop.cli.terminal import print_json, print_table
from strop.stores import store_or_stand_in

app = typer.Typer()


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check connections, topic settings, versions and lag."""
    from strop_streams.doctor import examine

    with store_or_stand_in() as store:
        checks = list(examine(store))
    if as_json:
        print_json([asdict(check) for check in checks])
    else:
        print_table(("check", "", "finding"), [(it.name, "ok" if it.passed else "FAILED", it.finding) for it in checks])
    if not all(check.passed for check in checks):
        raise typer.Exit(1)
