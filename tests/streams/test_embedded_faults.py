"""The embedded store among other processes, and on a disk that fails it."""

import resource
import signal
import subprocess
import sys
from contextlib import closing

import pytest

from strop_schemas.errors import Unreachable
from strop_schemas.run import Run
from strop_streams.embedded.log import SqliteLog
from strop_streams.store import open_store
from tests.support import traffic
from tests.support.cluster import wait_until
from tests.support.server import serving

STOP = {"type": "experiment_stopped", "agent": "a", "experiment": "e"}
ENDLESS = "SELECT max(number) FROM system.numbers"


def test_a_deleted_log_refuses_posts_and_fails_the_probe(embedded_home):
    with serving() as server:
        wait_until(lambda: server.get("/readyz").status_code == 200)
        (embedded_home / "log.sqlite").unlink()
        assert server.post("/v1/events", json={"agent": "a", "success": True}).status_code == 503
        wait_until(lambda: server.get("/readyz").status_code == 503)


def test_a_log_that_cannot_grow_says_so_until_it_can(embedded_home):
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    with closing(SqliteLog(embedded_home)) as log:
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, ((embedded_home / "log.sqlite-wal").stat().st_size, limits[1]))
            with pytest.raises(Unreachable):
                log.append([Run("a", True, "1")])
            with pytest.raises(Unreachable):
                log.check_writable()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            signal.signal(signal.SIGXFSZ, handler)
        log.check_writable()
        assert log.append([Run("a", True, "1")]) == {0: 1}


@pytest.mark.parametrize("query", [ENDLESS, "SELECT toString(number) FROM system.numbers"], ids=["slow", "unread"])
def test_steering_does_not_wait_for_a_query(strop, embedded_home, query):
    strop.ingest(traffic.steering(["a"]))
    command = [sys.executable, "-m", "strop", "sql", query, "--format", "jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as reader:
        try:
            wait_until(lambda: (embedded_home / "holder").read_text() == str(reader.pid))
            wait_until(lambda: strop.sql("SELECT 1") and any(embedded_home.glob("readers/*/tables")))
            assert "experiment_ended" in strop.ingest([STOP])
            assert reader.poll() is None
        finally:
            reader.kill()


def test_short_commands_leave_no_replaced_files(strop, embedded_home):
    for number in range(3):
        strop.ingest([{"run_id": str(number), "success": True}])
    with open_store() as store, store.database() as database:
        database.execute("OPTIMIZE TABLE run_rows FINAL")
    assert len(list((embedded_home / "clickhouse" / "data" / "strop" / "run_rows").glob("0_*"))) == 1
