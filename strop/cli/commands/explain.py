"""`strop explain`."""

from typing import Annotated

import typer

from strop.cli.calling import call
from strop.cli.commands import AsJson
from strop.cli.terminal import print_json

app = typer.Typer()


@app.command()
def explain(
    decision: Annotated[str, typer.Argument(help="A decision's id, or enough of its start to be unique.")],
    runs: Annotated[int, typer.Option(help="How many of the runs behind it to list.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Say why a decision was made. Shows its evidence, thresholds, policy and runs, and what happened next."""
    from strop.app.explain import explain_decision
    from strop.cli.output.explanation import print_explanation

    (print_json if as_json else print_explanation)(call(explain_decision, decision_id=decision, runs=runs))
