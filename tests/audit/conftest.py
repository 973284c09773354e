import json
import shutil

import pytest

from strop_schemas.json_codec import parse_fields
from strop_streams.export import export_lines
from strop_streams.settings import Settings
from strop_streams.store import open_store
from tests.support import traffic


@pytest.fixture(scope="session")
def learned_home(tmp_path_factory):
    """A store in which two agents have each applied a strategy. Tests take copies."""
    home = tmp_path_factory.mktemp("audit") / "home"
    with open_store(Settings(home=home)) as store:
        events = [fields | {"event_id": f"s{at}"} if "type" in fields else fields for at, fields in enumerate(EVENTS)]
        store.log.append(list(map(parse_fields, events)))
        store.learn()
        (home.parent / "export.jsonl").write_bytes(b"".join(export_lines(store.log)))
    return home


@pytest.fixture
def learned(strop, learned_home, embedded_home):
    shutil.copytree(learned_home, embedded_home, symlinks=True)
    return strop


@pytest.fixture
def lines(learned_home):
    """That store's export."""
    return [json.loads(line) for line in (learned_home.parent / "export.jsonl").read_text().splitlines()]


EVENTS = traffic.fleet(900, agents=2)
