"""The process that stands in for a ClickHouse server."""

import sys
from pathlib import Path

from infra.stack.ports import HOST
from infra.stack.server import Server


class Bridge(Server):
    """Runs `infra.bridge`: ClickHouse's HTTP interface over chDB. With a `password`, every query must carry it."""

    name = "The ClickHouse bridge"

    def __init__(self, folder: Path, password: str = "") -> None:
        super().__init__(folder)
        self.password = password

    def url(self, database: str = "strop") -> str:
        return f"http://{HOST}:{self.port}/{database}"

    def _prepare(self) -> list[str]:
        (self.folder / "password").write_text(self.password)
        return [sys.executable, "-m", "infra.bridge", str(self.folder), HOST, str(self.port)]
