import os
import shlex
import subprocess
import sys

import pytest
from rich.cells import cell_len

from strop.overview.status_screen import print_status
from strop_schemas.shell import command_line
from tests.support.ordinary import BY_TIER, ordinary, steady
from tests.support.traffic import runs, steering


def test_an_empty_store_tells_a_newcomer_what_to_do(strop):
    assert "strop ingest" in strop.output("status")
    assert strop.json("status")["agents"] == strop.json("cycle") == []
    for command in ("status", "cycle", "recommend"):
        assert strop.call(command, "--agent", "nobody")[::2] == (2, "strop: no agent is named 'nobody'\n")


@pytest.mark.parametrize(("agent", "worse", "better"), [("a", "old", "new"), ("-it's $HOME", "--a b", "`b`; [bold]")])
def test_the_printed_command_starts_the_experiment(strop, agent, worse, better):
    strop.ingest(ordinary(500, {worse: 0, better: 0.35}, agent=agent))
    (command,) = [line for line in strop.output("status").splitlines() if "experiment start" in line]
    strop.output(*shlex.split(command)[1:])
    status = strop.json("status")
    assert [(it["agent"], it["baseline"], it["leader"]) for it in status["experiments"]] == [(agent, worse, better)]
    assert [row["strategy"] for row in status["ranking"]] == [better, worse]
    assert not status["opportunities"]


def test_a_shell_reads_a_printed_command_back_to_the_same_words():
    words = ["it's", "a\nb\x1b[2J'\\$(x)", "\u202eé", ""]
    line = command_line("printf", "%s|", *words)
    assert line.isprintable()
    assert (
        subprocess.run(["bash", "-c", line], capture_output=True, check=True).stdout.decode() == "|".join(words) + "|"
    )


def test_a_large_fleet_fits_a_small_terminal(strop, capfd, monkeypatch):
    busy = [f"{'忙しい' * 20}\x1b[2J\n{number}" for number in range(3)]
    started = [event for event in steering(busy) if event["type"] != "policy_set"]
    quiet = [{"agent": f"quiet-{number}", "success": True} for number in range(200)]
    strop.ingest([*started, *runs(1500, busy), *quiet, *ordinary(400, {"x": 0, "y": 0.35})])
    status = strop.json("status")
    assert (status["totals"]["agents"], status["runs"]) == (204, 2100)
    assert [item["kind"] for item in status["attention"]].count("proposal") == 3
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setattr("shutil.get_terminal_size", lambda: os.terminal_size((80, 24)))
    monkeypatch.setattr("typer.style", lambda text, bold: text)
    print_status(status)
    screen = capfd.readouterr().out
    assert sum(max(1, -(-cell_len(line) // 80)) for line in screen.splitlines()) <= 22
    assert "\x1b" not in screen
    for heading in (
        "of 204",
        "Needs a person",
        "Live experiments",
        "Top failure",
        "Ranking",
        "Opportunities",
        "Cycles",
    ):
        assert heading in screen
    assert [row["agent"] for row in strop.json("status", "--agent", "quiet-7")["agents"]] == ["quiet-7"]
    assert "And 184 more" in strop.output("cycle")


def test_proposed_lessons_and_new_patterns_need_a_person(strop):
    failure = {"agent": "a", "success": False, "error": "The well ran dry"}
    lesson = {"type": "lesson_suggested", "agent": "a", "text": "Dig deeper"}
    strop.ingest([*(failure | {"run_id": str(number)} for number in range(20)), lesson])
    lesson, pattern = strop.json("status")["attention"]
    assert lesson["text"] == "1 lesson to approve or reject"
    assert pattern["text"] == "1 new failure pattern, the latest: The well ran dry"
    assert "Dig deeper" in strop.output(*shlex.split(lesson["command"])[1:])
    assert "The well ran dry" in strop.output(*shlex.split(pattern["command"])[1:])


def test_a_cycle_is_reported_and_status_counts_it(strop):
    strop.ingest([{"run_id": f"a{n}"} | run for n, run in enumerate(steady(200, 2, strategy="old", duration_ms=900))])
    assert strop.json("cycle", "--last") == []
    assert strop.json("cycle")[0]["cycle"] == 1
    strop.ingest(steady(200, duration_ms=900))
    report = strop.output("cycle")
    assert "Cycle 2 of a: 200 runs" in report
    assert "+100.0% after 0.0 days, reached" in report
    assert strop.output("cycle", "--last") == report
    screen = strop.output("status")
    assert "improving  old" in screen
    assert "Cycles: 2 completed, 0 failed; last" in screen
    strop.output("replay", "--verify")


def test_recommend_answers_for_a_context(strop):
    strop.ingest(ordinary(2500, BY_TIER))
    answers = [strop.json("recommend", *context) for context in ([], ["tier=pro"], ["tier=new", "x=1=2"])]
    assert [(it["strategy"], it["context_value"]) for it in answers] == [("a", None), ("b", "pro"), ("a", None)]
    assert strop.output("recommend", "tier=pro").startswith("Use b where tier is pro.")
    assert strop.json("recommend", "--slot", "other")["strategy"] is None
    assert "KEY=VALUE" in strop.call("recommend", "pro").err
    script = (
        "import sys; from strop.cli.main import app\n"
        "app(['status'], standalone_mode=False); assert 'river' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)
