import os
import shlex
import subprocess
import sys

import pytest

from strop.app.status import Status
from strop.cli.output.status import print_status
from strop.cli.tables import display_width
from strop_schemas.shell import command_line
from tests.support.ordinary import BY_TIER, ordinary, steady
from tests.support.traffic import runs, steering


def test_an_empty_store_tells_a_newcomer_what_to_do(strop):
    assert "strop ingest" in strop.output("status")
    assert strop.json("status")["agents"] == strop.json("cycle") == []
    for command in ("status", "cycle", "recommend"):
        code, _, error = strop.call(command, "--agent", "nobody")
        assert (code, error.startswith("strop: no agent is named 'nobody'")) == (2, True)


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
    proposals = [item for item in status["attention"] if item["kind"] == "proposal"]
    assert [it["severity"] for it in proposals] == sorted((it["severity"] for it in proposals), reverse=True)
    assert len(proposals) == 3 and proposals[-1]["severity"] > 0 and "auto" in proposals[0]["text"]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setattr("shutil.get_terminal_size", lambda: os.terminal_size((80, 24)))
    monkeypatch.setattr("typer.style", lambda text, bold: text)
    print_status(Status.model_validate(status))
    screen = capfd.readouterr().out
    assert sum(max(1, -(-display_width(line) // 80)) for line in screen.splitlines()) <= 22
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
    assert "All: strop status --all" in screen
    whole = strop.output("status", "--all")
    assert all(f"quiet-{number} " in whole for number in range(200)) and "of 204" not in whole
    assert [row["agent"] for row in strop.json("status", "--agent", "quiet-7")["agents"]] == ["quiet-7"]
    assert "replaces" in strop.output(*shlex.split(proposals[0]["command"])[1:])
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
    strop.ingest([{"run_id": f"a{n}"} | run for n, run in enumerate(steady(500, 2, strategy="old", duration_ms=900))])
    assert strop.json("cycle", "--last") == []
    assert strop.json("cycle")[0]["cycle"] == 1
    strop.ingest(steady(400, duration_ms=900))
    report = strop.output("cycle")
    assert "Cycle 2 of a: 400 runs" in report
    assert "too early to say" in report and "reached" not in report
    assert "Change:      Success rose from 50% to 100%" in report
    assert strop.output("cycle", "--last") == report
    screen = strop.output("status")
    assert "improving  old" in screen
    assert "Cycles: 2 completed, 0 failed; last" in screen
    strop.output("replay", "--verify")


def test_recommend_answers_for_a_context(strop):
    strop.ingest([run | {"cost_usd": 0.1 if run["strategy"] == "a" else 0.01} for run in ordinary(2500, BY_TIER)])
    answers = [strop.json("recommend", *context) for context in ([], ["tier=pro"], ["tier=new", "x=1=2"])]
    assert [(it["strategy"], it["context_value"]) for it in answers] == [("a", None), ("b", "pro"), ("a", None)]
    b, a = (row["adjusted_success"] for row in answers[1]["rankings"] if row["context_key"])
    text = strop.output("recommend", "tier=pro")
    assert text.startswith(
        f"Use b where tier is pro.\nIt leads a by {100 * (b - a):.1f} points of success, at 0.10 times"
    )
    assert "frontier of cost and success: a, b\n" in text and "frontier of cost and success: b\n" in text
    assert strop.json("recommend", "--slot", "other")["strategy"] is None
    assert "KEY=VALUE" in strop.call("recommend", "pro").err


def test_a_fallen_agent_comes_first_and_needs_a_person_until_it_is_accepted(strop):
    fallen = steady(300, 15, agent="z", revision="r1") + steady(100, 2, agent="z", revision="r2", error="No answer")
    strop.ingest([*steady(900, 3), *(run | {"run_id": f"z{n}"} for n, run in enumerate(fallen))])
    status = strop.json("status")
    assert [(it["agent"], it["trend"]) for it in status["agents"]] == [("z", "declining"), ("a", "stable")]
    (regression,), item = status["agents"][0]["regressions"], status["attention"][0]
    assert (item["kind"], item["decision_id"]) == ("regression", regression["decision_id"])
    assert "1 declining" in strop.output("status")
    text = strop.output(*shlex.split(item["command"])[1:])
    assert "With revision r2: 0% of the runs before, 100% of the first" in text and "With pattern No answer" in text
    why = strop.json("explain", regression["decision_id"])
    assert why["runs"]["behind"]["runs"] == why["facts"]["runs"]
    assert why["runs"]["errors"][0]["example"] == "No answer"
    strop.output(*shlex.split(text.partition("If it is meant: ")[2])[1:])
    assert (strop.json("regressions"), strop.json("status")["declining"]) == ([], 0)
    assert "no open regression" in strop.call("regressions", "accept", "--agent", "z").err


def test_on_kafka_with_no_worker_status_says_that_the_store_lags(cluster):
    cluster.output("ingest", "--no-wait", "--agent", "a", cluster.write(steady(120)))
    screen = cluster.output("status")
    assert "Not learned yet: 120 events" in screen and "No runs yet" not in screen
