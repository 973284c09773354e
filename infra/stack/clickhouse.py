"""ClickHouse's own HTTP server, run from chDB's library, with real users, grants and profiles."""

import secrets
import sys
from pathlib import Path

from infra.stack.ports import HOST
from infra.stack.server import Server

_CONFIG = """<clickhouse>
  <listen_host>{host}</listen_host>
  <http_port>{port}</http_port>
  <users_config>{folder}/users.xml</users_config>
  <user_files_path>{folder}/user_files/</user_files_path>
</clickhouse>
"""
_USERS = """<clickhouse>
  <profiles>
    <default/>
    <strop>{settings}</strop>
    <readonly_1><readonly>1</readonly></readonly_1>
    <readonly_2><readonly>2</readonly></readonly_2>
    <async_inserts><async_insert>1</async_insert><wait_for_async_insert>0</wait_for_async_insert></async_inserts>
  </profiles>
  <users>
    <default><no_password/></default>
    {users}
  </users>
</clickhouse>
"""
_USER = "<{name}><password>{password}</password><profile>{name}</profile></{name}>"
# Each is a user too.
_PROFILES = ("strop", "readonly_1", "readonly_2", "async_inserts")
# It reads config.xml from the working folder. `chdb.connect` would refuse to listen, and the handler serves for as
# long as the last query runs.
_PROGRAM = """
import sys, chdb
chdb._chdb.query(
    "SYSTEM START LISTEN HTTP; SELECT sleep(1) FROM system.numbers SETTINGS max_block_size = 1 FORMAT Null",
    "TabSeparated",
    path=sys.argv[1],
)
"""


class ClickHouse(Server):
    """The user `default` has no password, as chDB requires. The others have `password`."""

    name = "ClickHouse"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.password = secrets.token_hex(16)
        # Of the user `strop`, from the next start on.
        self.settings: dict[str, object] = {}

    def url(self, database: str = "strop") -> str:
        return f"http://{HOST}:{self.port}/{database}"

    def _prepare(self) -> list[str]:
        users = [_USER.format(name=name, password=self.password) for name in _PROFILES]
        settings = "".join(f"<{name}>{value}</{name}>" for name, value in self.settings.items())
        (self.folder / "users.xml").write_text(_USERS.format(settings=settings, users="\n    ".join(users)))
        (self.folder / "config.xml").write_text(_CONFIG.format(host=HOST, port=self.port, folder=self.folder))
        return [sys.executable, "-c", _PROGRAM, str(self.folder)]
