"""What a new user meets, whichever command they try."""

import json
import os
import subprocess
import sys

import pytest
import typer

from strop.cli.main import app
from strop.cli.root_command import SECTIONS

RUN = {"agent": "support", "task": "t", "success": False, "error": "Timeout"}
ROOT = typer.main.get_command(app)


def test_the_help_places_every_command_and_describes_it_whole_on_one_line(strop):
    assert sorted(name for names in SECTIONS.values() for name in names) == sorted(ROOT.commands)
    lines = [line.split(maxsplit=1) for line in strop.output("--help").splitlines()]
    for name, command in ROOT.commands.items():
        assert [name, command.short_help] in lines
        assert command.help.startswith(command.short_help)


def test_a_command_loads_only_what_it_uses(strop):
    def loaded(*arguments, **variables):
        script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import strop.__main__"
        command = [sys.executable, "-c", script, *arguments]
        return set(subprocess.run(command, env=os.environ | variables, capture_output=True, text=True).stdout.split())

    strop.ingest([RUN])
    local, remote = loaded("status"), loaded("status", STROP_URL="nowhere")
    assert "chdb" in local and not local & {"river", "pyarrow", "numpy", "strop.cli.commands.ingest"}
    assert "httpx" in remote and not remote & {"rich", "strop.client", "strop_streams.store"}


def test_a_limit_may_span_several_pages(strop, monkeypatch):
    monkeypatch.setattr("strop.connections.base.LONGEST_PAGE", 2)
    strop.ingest([RUN | {"task": f"t{number}"} for number in range(6)])
    result = strop.call("flaky", "rates", "--limit", "5", "--json")
    assert [it["task"] for it in json.loads(result.out)["tasks"]] == ["t0", "t1", "t2", "t3", "t4"]
    assert "1 more tasks" in result.err


def test_reading_creates_no_store(strop, embedded_home):
    for call in (["status"], ["sql", "SELECT count() FROM runs"], ["doctor"]):
        result = strop.call(*call)
        assert (result.code, "there is no store" in result.err) == (0, True)
    for call in (["export"], ["replay", "--verify"], ["diff", "start", "now"], ["rebuild"]):
        result = strop.call(*call)
        assert (result.code, result.out, "`strop ingest FILE`" in result.err) == (2, "", True)
    strop.output("token", "list")
    assert strop.call("lessons", "add", "For no agent.").code == 2
    assert not embedded_home.exists()


def test_a_misspelt_agent_is_pointed_out(strop):
    strop.ingest([RUN])
    for call in (["patterns"], ["experiment", "list"], ["lessons", "rollback", "1"]):
        refusal = "strop: no agent is named 'Suport': did you mean 'support'?\n"
        assert strop.call(*call, "--agent", "Suport") == (2, "", refusal)
    for call in (["replay"], ["diff", "start", "now"]):
        assert strop.call(*call, "--agent", "Suport") == (2, "", "strop: no agent is named 'Suport'\n")
        strop.output(*call, "--agent", "support")
    assert strop.call("cycle", "--agent", "").code == 2

    # These may be a new agent's first steps.
    for call in (["quarantine", "export"], ["experiment", "start", "e", "a", "b"]):
        warning = "strop: 'suport' is a new agent: did you mean 'support'?\n"
        assert strop.call(*call, "--agent", "suport")[::2] == (0, warning)
    assert strop.call("policy", "set", "--auto-apply", "--agent", "billing")[::2] == (0, "")
    policy = strop.write([{"type": "policy_set", "agent": "suppor", "auto_apply": True}])
    assert "'suppor' has no runs: did you mean 'support'?" in strop.call("ingest", "--operator", policy).err


def test_only_the_name_of_a_file_may_be_other_than_utf8(strop):
    name = os.fsdecode(b"caf\xe9")
    assert strop.call("status", "--agent", name) == (2, "", "strop: the argument 'caf\ufffd' is not UTF-8 text\n")
    assert strop.json("ingest", "--dry-run", strop.write([RUN], name))["read"] == 1


@pytest.mark.parametrize(("call", "code"), [(["export"], 0), (["ingest", "--json", "bad.jsonl"], 1)])
def test_a_closed_pipe_changes_no_exit_code(strop, call, code):
    strop.ingest([RUN | {"run_id": str(number)} for number in range(200)])
    strop.write([{"success": "perhaps", "agent": "a"}] * 100, "bad.jsonl")
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "strop", *call]
    result = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, cwd=strop.folder, text=True)
    os.close(writing)
    assert (result.returncode, "pipe" in result.stderr.lower()) == (code, False)


def test_ctrl_c_says_so(strop, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("strop.server.tokens.Tokens.all", interrupt)
    assert strop.call("token", "list") == (130, "", "strop: interrupted\n")
