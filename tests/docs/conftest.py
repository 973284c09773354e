import random
import shutil

import pytest

from tests.support import traffic
from tests.support.ordinary import tick


def _events():
    """One agent, with the names that the pages use and rows for their queries."""
    automatic, start = traffic.steering(["support"])
    yield from (automatic, start | {"slot": "model"})
    rng = random.Random(1)
    for number, run in enumerate(traffic.runs(1_600, ["support"])):
        factors = {"model": rng.choice(("small", "large")), "format": rng.choice(("json", "text"))}
        run |= {"run_id": f"r{number}", "revision": f"v{1 + number // 400}", "context": run["context"] | factors}
        yield run | ({"slot": "model"} if number < 800 else {"experiment": None})
    for history in ("PPFPPFPPPFPP", "PFPPPPFPPPPP"):
        for outcome in history:
            yield {"task": "tests.shop::test_checkout", "success": outcome == "P", "revision": "v4"}
    yield {"run_id": "refund-17-a", "success": False, "revision": "v4"}
    yield {"type": "run_marked", "run_id": "r3", "mark": "confirmed-bug", "by": "maria"}
    yield {"success": "perhaps"}
    yield tick()


@pytest.fixture(scope="session")
def populated_home(tmp_path_factory):
    return tmp_path_factory.mktemp("docs") / "home"


@pytest.fixture
def populated(strop, embedded_home, populated_home):
    """Fills the test's store: by ingest the first time, and then with a copy."""
    if populated_home.exists():
        shutil.copytree(populated_home, embedded_home, symlinks=True)
    else:
        result = strop.call("ingest", "--operator", "--agent", "support", strop.write(_events()))
        assert result.code == 1, result
        shutil.copytree(embedded_home, populated_home, symlinks=True)
