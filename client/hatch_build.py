"""Puts Strop's own source into the wheel, below `strop_client`, where it cannot overwrite a full install's files."""

from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_PACKAGES = ("strop", "schemas/strop_schemas", "streams/strop_streams")
_ONLY_BESIDE_A_STORE = (
    "strop/server",
    "strop_streams/audit",
    "strop_streams/clickhouse",
    "strop_streams/sql",
)


class BundleSource(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        files = build_data["force_include"]
        for package in (Path(self.root).parent / it for it in _PACKAGES):
            for path in package.rglob("*"):
                name = path.relative_to(package.parent).as_posix()
                if path.is_file() and path.suffix != ".pyc" and not name.startswith(_ONLY_BESIDE_A_STORE):
                    files[str(path)] = f"strop_client/_source/{name}"
        # As a dependency, Typer would bring Rich and Pygments: 14 MB that Strop's commands never load.
        for file in distribution("typer").files or ():
            if (file.parts[0] == "typer" and file.suffix == ".py") or file.name.startswith("LICENSE"):
                files[str(file.locate())] = f"strop_client/_for_commands/{file.as_posix().replace('.dist-info', '')}"
        files[str(Path(self.root) / "strop_client.pth")] = "strop_client.pth"
