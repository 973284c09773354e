import os
import shutil
import uuid
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from strop_schemas.ci import CI_VARIABLES
from strop_streams.clickhouse.database import Database
from strop_streams.clickhouse.migrations import migrate
from strop_streams.embedded.store import EmbeddedStore
from tests.support.cluster import STACK, Cluster
from tests.support.commands import Strop

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "cluster" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.kafka)


def pytest_runtest_setup(item):
    if item.get_closest_marker("kafka") and "STROP_KAFKA" not in STACK:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("NOT TESTED ON KAFKA: run the tests under infra/with-stack, which needs Java and Maven")


@pytest.fixture(scope="session", autouse=True)
def copied_empty_tables(tmp_path_factory):
    """Making the views takes longer than most tests, so a new store copies them. Other processes make their own."""
    empty, open_database = tmp_path_factory.mktemp("tables") / "empty", EmbeddedStore._open_database

    def open_a_copy(store):
        if not store._tables.exists():
            if not empty.exists():
                with closing(Database.embedded(empty)) as database:
                    migrate(database)
            shutil.copytree(empty, store._tables, symlinks=True)
        open_database(store)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(EmbeddedStore, "_open_database", open_a_copy)
        yield


@pytest.fixture(autouse=True)
def embedded_home(tmp_path, monkeypatch):
    """No test reaches a store that it did not ask for."""
    for name in STACK:
        if not name.startswith("STROP_TEST_"):
            monkeypatch.delenv(name, raising=False)
    # Or the tests' runs would count as CI evidence when the tests run in CI.
    for name in CI_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("STROP_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def strop(tmp_path, capfd):
    return Strop(tmp_path, capfd)


@pytest.fixture
def cluster(embedded_home, tmp_path, capfd, monkeypatch):
    """Points the environment at Kafka."""
    name = f"test_{uuid.uuid4().hex[:12]}"
    clickhouse = f"{STACK['STROP_CLICKHOUSE'].rsplit('/', 1)[0]}/{name}"
    own = {"STROP_TOPIC_PREFIX": name, "STROP_CLICKHOUSE": clickhouse, "STROP_PARTITIONS": "4"}
    for variable, value in (STACK | own).items():
        monkeypatch.setenv(variable, value)
    cluster = Cluster(tmp_path, capfd)
    yield cluster
    cluster.kill_workers()
