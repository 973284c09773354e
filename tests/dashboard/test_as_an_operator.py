"""From an empty store to acting on what the pages advise."""

import shlex
import subprocess

import pytest

from strop.server.dashboard.routes import PAGES
from strop.server.dashboard.visit import url
from tests.dashboard.scene import AGENT, MARKUP, NEW, PROPOSING, addresses, all_events, found_in, send, text_of
from tests.support.server import serving


@pytest.fixture(autouse=True)
def no_ticks(monkeypatch):
    monkeypatch.setattr("strop.server.scheduler.watch", lambda _, stop: None)


def commands_on(server, address):
    return found_in(server.get(address), r"<code>([^<]*)</code>")


def as_bash_reads(command, folder):
    """The arguments that `strop` gets."""
    script = f"""strop() {{ printf '%s\\0' "$@"; }}; {command}"""
    output = subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True, cwd=folder).stdout
    return output.split("\0")[:-1]


def test_empty_pages_say_what_to_do_and_the_advice_works(strop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with serving() as server:
        for path in PAGES.keys() - {"/agent", "/experiment", "/pattern", "/decision"}:
            assert found_in(server.get(path), r'class="empty">\s*<p><strong>(No[^<]*)</strong></p>\s*<p>'), path
        for command in commands_on(server, "/") + commands_on(server, "/experiments"):
            if arguments := as_bash_reads(command, tmp_path):
                strop.output(*arguments)
        assert "1 run" in text_of(server.get("/"))
        assert "shorter against current" in text_of(server.get("/experiments"))
        assert "shorter-prompt" in text_of(server.get("/agent?agent=support"))
        assert "Running" in text_of(server.get("/experiment?agent=support&name=shorter-prompt"))


def test_copied_commands_work_whatever_the_names_hold(strop, tmp_path):
    with serving() as server:
        send(server, all_events())
        commands = {shlex.split(it)[1]: it for address in addresses(server) for it in commands_on(server, address)}
    for name in ("replay", "compare", "mark", "quarantine", "lessons", "rollback", "experiment", "approve"):
        strop.output(*as_bash_reads(commands[name], tmp_path))
    with serving() as server:
        assert "No task is in quarantine" in text_of(server.get("/quarantine"))
        assert "waits for your approval" not in text_of(server.get(url("/experiment", agent=AGENT, name=PROPOSING)))
        agent = text_of(server.get(url("/agent", agent=AGENT)))
        assert "Applied by an operator" in agent
        assert f"{NEW} is rolled back" in agent


def test_every_page_reads_a_clickhouse_server_with_several_partitions(cluster):
    cluster.start_worker()
    with serving() as server:
        server.post("/v1/events", json=all_events(), headers=server.bearer("operator")).raise_for_status()
        server.store.learn()
        for address in addresses(server):
            assert MARKUP in text_of(server.get(address)), address
        assert "of 1,236" in text_of(server.get("/runs"))
