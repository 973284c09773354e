"""The `strop` command of the light install."""

import sys
from pathlib import Path


def main() -> None:
    # First, because any Typer that the environment has may be too old.
    sys.path.insert(0, str(Path(__file__).with_name("_for_commands")))
    from strop.cli import main as command

    command.main()
