"""What with-stack does before a broker is needed, and the process handling that both servers share."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from infra.stack import StackError, ports
from infra.stack.server import REPOSITORY, Server

WITH_STACK = [sys.executable, REPOSITORY / "infra" / "with-stack"]


def run(*command, **environment):
    result = subprocess.run([*WITH_STACK, *command], env=os.environ | environment, capture_output=True, text=True)
    return result.returncode, result.stderr.splitlines()


def test_without_java(tmp_path):
    code, [line] = run(sys.executable, PATH=str(tmp_path))
    assert code == 2
    assert "install Java 17" in line


def test_without_maven(tmp_path):
    (tmp_path / "java").touch(0o700)  # Only looked for: the jars are needed before it would run.
    code, [line] = run(sys.executable, PATH=str(tmp_path), XDG_CACHE_HOME=str(tmp_path))
    assert code == 2
    assert "install Maven" in line


def test_an_unknown_command_is_refused_before_anything_starts():
    assert run("no-such-command") == (2, ["with-stack: command not found: no-such-command"])


def test_a_server_that_dies_while_starting_shows_its_log(tmp_path):
    class Failing(Server):
        name = "The server"

        def _prepare(self):
            return ["sh", "-c", "echo no room; exit 1"]

    with Failing(tmp_path) as server, pytest.raises(StackError, match=r"(?s)exited while starting.*no room"):
        server.start()


def test_a_reserved_port_is_not_given_out_twice(monkeypatch):
    with ExitStack() as reservations:
        port = ports.reserve_port(reservations)
        monkeypatch.setattr(ports, "_CANDIDATES", [port] * 100)
        with pytest.raises(OSError, match="no free port"):
            ports.reserve_port(reservations)
