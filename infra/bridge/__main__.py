"""python -m infra.bridge FOLDER HOST PORT, as `infra.stack.Bridge` runs it."""

import signal
import sys
from pathlib import Path

from infra.bridge.engine import Engine
from infra.bridge.http import BridgeServer


def main(folder: Path, host: str, port: int) -> None:
    engine = Engine(folder)
    # chDB's shutdown is unsafe under running queries, and every acknowledged insert is already in its files.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    BridgeServer((host, port), engine, (folder / "password").read_text()).serve_forever()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
