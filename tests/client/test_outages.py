"""Against the real server. An outage is its log refusing, or its port being closed."""

import socket
import sqlite3
import stat
import threading
from contextlib import closing

import pytest

from strop import Client
from strop.client import backlog, sessions
from strop.client.spool import Spool
from strop_schemas.errors import Unreachable
from strop_schemas.run import Run
from tests.support.cluster import wait_until
from tests.support.decisions import serving as now_serving
from tests.support.server import serving


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("strop_streams.embedded.store.EmbeddedStore.follow", lambda _, stop: stop.wait())
    monkeypatch.setattr("strop.server.scheduler.watch", lambda _, stop: None)
    with serving(trusts_loopback=False) as served:
        monkeypatch.setenv("STROP_URL", served.url)
        monkeypatch.setenv("STROP_TOKEN", served.token("reporter"))
        yield served
        sessions.close_all()


@pytest.fixture
def outage(server, monkeypatch):
    """Set at first. While it is, the server answers posts with 503."""
    is_away, append = threading.Event(), server.store.log.append

    def append_unless_away(events):
        if is_away.is_set():
            raise Unreachable("the log is away")
        return append(events)

    monkeypatch.setattr(server.store.log, "append", append_unless_away)
    is_away.set()
    return is_away


def record(client, numbers, **fields):
    for number in numbers:
        client.record(success=True, tokens=number, **fields)


def numbers_in(events):
    return [it.tokens for it in events if isinstance(it, Run)]


def spool_in(home):
    (path,) = home.glob("client/*/spool.sqlite")
    return path


def test_runs_rejections_and_decisions_travel_over_http(server):
    client = Client("a", wait=60)
    server.store.log.append_decisions([now_serving(1, "first")])
    wait_until(lambda: client.assign().strategy == "first")
    server.store.log.append_decisions([now_serving(2, "second")])
    wait_until(lambda: client.assign().strategy == "second")
    record(client, [1, -1])
    assert client.flush(60)
    run, rejection = server.logged()
    assert run.tokens == 1 and "tokens" in rejection.cause


def test_an_outage_is_spooled_privately_and_sent_later_once_in_order(server, outage, embedded_home):
    client = Client("a")
    for start in range(0, 6_000, 2_000):
        record(client, range(start, start + 2_000), error="password=hunter2")
        assert not client.flush(60)
    spool = spool_in(embedded_home)
    assert b"[redacted]" in spool.read_bytes() and b"hunter2" not in spool.read_bytes()
    assert [stat.S_IMODE(it.stat().st_mode) for it in (spool, spool.parent)] == [0o600, 0o700]
    assert client.delivery().spooled == 6_000 and "503" in client.delivery().error
    outage.clear()
    record(client, [6_000])
    wait_until(lambda: client.delivery().sent == 6_001)
    assert numbers_in(server.logged()) == list(range(6_001))
    assert client.flush(60) and client.delivery().error is None


def test_a_full_spool_loses_the_newest_and_says_how_many(server, outage, monkeypatch, caplog):
    monkeypatch.setattr(sessions, "SPOOL_BYTES", 100_000)
    monkeypatch.setattr(backlog, "MEMORY_BYTES", 50_000)
    monkeypatch.setattr(backlog, "BATCH_BYTES", 10_000)
    client = Client("a")
    for start in range(1_000, 3_000, 100):
        record(client, range(start, start + 100))
        assert not client.flush(60)
    lost = client.delivery().lost
    assert 0 < lost < 1_500 and "events are lost" in caplog.text
    outage.clear()
    assert client.flush(60)
    numbers = numbers_in(server.logged())
    assert numbers == sorted(numbers) and numbers[0] == 1_000 and len(numbers) == 2_000 - lost
    assert [f"lost {lost} events" in it.cause for it in server.logged() if not isinstance(it, Run)] == [True]


def test_a_refused_token_loses_nothing_and_another_destination_gets_none_of_it(server, monkeypatch, caplog):
    refused = Client("a", token="wrong")
    record(refused, [1])
    assert not refused.close(60) and "STROP_TOKEN" in caplog.text
    right = Client("a")
    monkeypatch.delenv("STROP_URL")
    assert Client("a").flush(60) and server.logged() == []
    assert right.flush(60) and numbers_in(server.logged()) == [1]


def test_a_damaged_spool_is_set_aside(server, outage, embedded_home):
    client = Client("a")
    record(client, [1])
    assert not client.close(60)
    spool = spool_in(embedded_home)
    spool.write_bytes(b"junk" * 2_000)
    outage.clear()
    record(client, [2])
    wait_until(lambda: client.flush(60))
    assert numbers_in(server.logged())[-1] == 2 and spool.with_suffix(".damaged").exists()


def test_without_a_disk_events_wait_in_memory(server, outage, tmp_path):
    (tmp_path / "file").touch()
    client = Client("a", home=tmp_path / "file/home")
    record(client, [1, 2])
    assert not client.flush(60)
    outage.clear()
    assert client.flush(60) and numbers_in(server.logged()) == [1, 2]


def test_a_send_that_hangs_keeps_nothing_from_the_spool_and_repeats_nothing(client, logged, log, embedded_home):
    with closing(sqlite3.connect(embedded_home / "log.sqlite", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        for number in range(3):
            record(client, [number])
            assert not client.flush(0.05)
        assert client.delivery().spooled == 3
    assert numbers_in(logged()) == [0, 1, 2]


def test_the_last_known_strategy_survives_a_restart_during_an_outage(monkeypatch, embedded_home):
    monkeypatch.setattr("strop_streams.embedded.store.EmbeddedStore.follow", lambda _, stop: stop.wait())
    monkeypatch.setattr("strop.server.scheduler.watch", lambda _, stop: None)
    with serving() as server:
        server.store.log.append_decisions([now_serving(1, "new", {"model": "large"})])
        with Client("a", url=server.url, wait=60) as client:
            # The server reads the log a moment later, and the client saves what it has heard after that.
            client.ready()
            wait_until(lambda: any(b"large" in it.read_bytes() for it in embedded_home.rglob("decisions-*")))
    assert Client("a", url=server.url).assign("old").config == {"model": "large"}
    assert Client("b", url=server.url).assign("old").strategy == "old"


def test_an_agent_carries_on_while_kafka_is_away():
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        client = Client("a", kafka=f"127.0.0.1:{closed_port.getsockname()[1]}")
        with client.run() as run:
            assert run.assign("old").strategy == "old"
        assert not client.close(60)
    assert client.delivery().spooled == 1 and "does not answer" in client.delivery().error


def test_sent_batches_leave_the_spool_even_if_no_journal_can_be_written(tmp_path):
    spool = Spool(tmp_path / "home" / "client" / "a", 2**20)
    first, second = spool.add([b"sent\n", b"waiting\n"])
    # As on a full disk, the file can be changed but no new one can be written beside it.
    spool.path.with_name("spool.sqlite-journal").symlink_to(tmp_path / "missing" / "journal")
    spool.remove([first])
    assert Spool(spool.path.parent, 2**20).oldest(2**20) == {second: b"waiting\n"}


def test_tokens_for_different_agents_share_no_spool_and_a_wrong_agent_is_told(server, outage, caplog):
    shop = Client("shop", token=server.token("reporter", "old", ["shop"]))
    record(shop, [1])
    assert not shop.close()
    outage.clear()
    other = Client("shop", token=server.token("reporter", "billing", ["billing"]))
    record(other, [2])
    assert other.flush(60)
    assert (other.delivery().rejected, "not for the agent 'shop'" in caplog.text) == (1, True)
    assert Client("shop", token=server.token("reporter", "renewed", ["shop"])).flush(60)
    assert numbers_in(server.logged()) == [1]
