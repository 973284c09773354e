"""Commands with STROP_URL set."""

import json
import socket

import pytest

from strop.cli.root_command import LOCAL_ONLY
from tests.support.server import serving
from tests.support.two_agents import fill, history

READING = [
    "status --json",
    "patterns --agent shop",
    "flaky --json",
    "quarantine list",
    "compare shop-v1 shop-v2 --agent shop --check",
    "convergence",
    "regressions",
    "experiment show shop-trial",
    "proposals --json",
    "lessons",
    "policy show --agent shop",
    "replay --verify",
    "diff start now --agent shop",
    "export",
    "patterns --agent shoop",
    "approve nothing",
]


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("strop.server.scheduler.watch", lambda _, stop: None)
    with serving(trusts_loopback=False) as served:
        yield served


@pytest.fixture
def go_remote(monkeypatch, tmp_path):
    def go(url, token):
        for name, value in {"STROP_URL": url, "STROP_TOKEN": token, "STROP_HOME": str(tmp_path / "runner")}.items():
            monkeypatch.setenv(name, value)

    yield go
    assert not (tmp_path / "runner").exists()


def test_commands_answer_through_a_server_as_they_do_beside_the_store(strop, go_remote, monkeypatch):
    calls = [*map(str.split, READING), ["sql", "SELECT * FROM runs ORDER BY 1, 2", "--format", "csv"], ["sql", "SELEC"]]
    monkeypatch.setattr("strop.server.scheduler.watch", lambda _, stop: None)
    with serving() as server:
        token = fill(server)
    beside = [strop.call(*it) for it in calls]
    assert [it.code for it in beside].count(2) == 3
    with serving(trusts_loopback=False) as server:
        go_remote(server.url, token)
        for call, expected in zip(calls, beside, strict=True):
            assert strop.call(*call) == expected, call


def test_ingest_counts_as_it_does_locally_and_stops_at_what_the_token_may_not_send(strop, server, go_remote):
    events = list(history("shop"))
    file = strop.write(events)
    go_remote(server.url, server.token("reporter", agents=["shop"]))
    for flags, cause in (
        (["--agent", "payroll"], "not for the agent"),
        (["--agent", "shop", "--operator"], "operator"),
    ):
        result = strop.call("ingest", file, *flags)
        assert (result.code, cause in result.err, server.logged()) == (2, True, [])
    go_remote(server.url, server.token("operator"))
    for new, duplicates in ((len(events) - 1, 0), (0, len(events) - 1)):
        result = strop.call("ingest", file, "--agent", "shop", "--operator", "--json")
        report = json.loads(result.out)
        assert (result.code, report["new"], report["duplicates"], report["rejected"]) == (1, new, duplicates, 1)
        assert ("strategy_proposed" in report["decisions"]) == bool(new)


def test_what_cannot_go_through_says_why(strop, server, go_remote, monkeypatch):
    monkeypatch.setattr("strop.connections.remote._PAUSES_BEFORE_RETRIES", (0,))
    go_remote(server.url, "wrong")
    for name in LOCAL_ONLY:
        assert "cannot go through a server" in strop.call(name).err
    assert "check STROP_TOKEN" in strop.call("status").err
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        causes = {
            f"http://127.0.0.1:{silent.getsockname()[1]}": "does not answer",
            f"{server.url}/elsewhere": "check STROP_URL",
            "localhost:8000": "must look like",
        }
        for url, cause in causes.items():
            go_remote(url, "wrong")
            result = strop.call("ingest", strop.write([{"agent": "a", "success": True}]))
            assert (result.code, cause in result.err, result.out) == (2, True, ""), result


def test_a_confined_token_reports_and_steers_through_a_server_on_kafka(cluster, go_remote):
    cluster.start_worker()
    with serving(trusts_loopback=False) as server:
        fill(server)
        go_remote(server.url, server.token("operator", "team", ["shop"]))
        assert cluster.json("ingest", cluster.write([{"agent": "shop", "success": True}]))["new"] == 1
        assert cluster.sql("SELECT DISTINCT agent FROM runs") == [{"agent": "shop"}]
        assert "strategy_applied" in [it["kind"] for it in cluster.json("approve", "shop-trial")]
        assert cluster.call("approve", "payroll-trial").code == 2
        assert "payroll" not in cluster.output("export")


def test_an_ingest_gets_past_a_limit_on_the_size_of_requests(strop, server, go_remote, monkeypatch):
    monkeypatch.setattr("strop.server.bodies.DECOMPRESSED_BYTES", 1_000)
    go_remote(server.url, server.token("reporter"))
    assert "40 new" in strop.output("ingest", "--no-wait", strop.write([{"agent": "a", "success": True}] * 40))
