import json

import pytest

from tests.support.histories import runs_of
from tests.support.server import serving

HOSTILE = "it's \x1b[31m{red:String}"


def junit(strop, cases, name="report.xml"):
    inner = {"P": "", "F": '<failure message="expected 3"/>', "FP": '<flakyFailure message="expected 3"/>'}
    inner["new"] = '<failure message="KeyError: price"/>'
    body = "".join(f'<testcase classname="shop" name="{test}">{inner[it]}</testcase>' for test, it in cases.items())
    (strop.folder / name).write_text(f"<testsuite>{body}</testsuite>")
    return strop.folder / name


def test_flaky_lists_verdicts_and_gives_plain_answers(strop):
    assert "No runs" in strop.output("flaky")
    strop.ingest(
        runs_of("PPFPPPPPFP", HOSTILE, error="Timeout after 3s")
        + runs_of("PFFF", "red")
        + runs_of("PPP", "green")
        + runs_of("PPFP", "blip")
        + runs_of("F", "once")
        + runs_of(
            "PPFF", "slots", strategy="s", revision="r", other_slots=[[{"slot": "m", "strategy": it}] for it in "xyxx"]
        )
    )
    slots, flaky, broken = strop.json("flaky")
    assert (slots["other_slots"], slots["strip"]) == (["m=x"], "PFF")
    assert (broken["task"], broken["verdict"], broken["kind"]) == ("red", "broken", None)
    expected = {"task": HOSTILE, "verdict": "flaky", "confidence": 0.92, "kind": "timing", "severity": "high"}
    assert flaky | expected | {"flip_rate": 4 / 9, "strip": "PPFPPPPPFP", "runs": 10, "failures": 2} == flaky
    listing = strop.output("flaky", "--task", HOSTILE)
    assert "..F.....F." in listing
    assert "\x1b" not in listing
    assert strop.json("flaky", "--all")[-1]["verdict"] == "suspect"
    assert "no failure in 3 runs" in strop.output("flaky", "--task", "green")
    assert "failing" in strop.output("flaky", "--task", "once")
    assert "2 more" in strop.call("flaky", "--limit", 1).err


def test_a_live_agent_has_pass_rates_and_pass_k_in_any_order_of_trials(strop):
    strips = {"a": "PFFF", "b": "FFFP", "c": "PPPF", "d": "PPPP"}
    strop.ingest(run for task, strip in strips.items() for run in runs_of(strip, task, source=None))
    rates = strop.json("flaky", "rates")
    assert [(it["task"], it["pass_rate"], round(it["low"], 3), round(it["high"], 3)) for it in rates["tasks"]] == [
        ("a", 0.25, 0.046, 0.699),
        ("b", 0.25, 0.046, 0.699),
        ("c", 0.75, 0.301, 0.954),
        ("d", 1, 0.51, 1),
    ]
    assert [it["pass_k"] for it in rates["pass_k"]] == pytest.approx([9 / 16, 1.5 / 4, 1.25 / 4, 1 / 4])
    listing = strop.output("flaky")
    assert "5% to 70%" in listing and "pass^k" in listing and "broken" not in listing
    assert strop.json("flaky") == []


def test_training_is_shuffled_and_counts_no_label_twice(strop):
    histories = {True: "PFPPFPFPPFPPFP", False: "PPPFPPPPPFPPPP"}
    labels = [{"task": f"t{n}", "flaky": n < 40, "history": histories[n < 40]} for n in range(80)]
    path = strop.write([*labels, {"task": "never ran", "flaky": True}])
    assert "no labels yet" in strop.output("flaky", "train", "--agent", "a")
    result = strop.json("flaky", "train", path, "--agent", "a")
    assert (result["read"], result["learned"], result["judge"], result["rules_accuracy"]) == (81, 80, "model", 0.5)
    assert "0 new, 0 learned" in strop.output("flaky", "train", path)
    assert strop.sql("SELECT labels FROM flaky_models") == [{"labels": 80}]

    for bad, cause in ({"task": "t"}, "line 2: flaky is missing"), ([1], "line 2: an event is a JSON object"):
        refusal = strop.call("flaky", "train", strop.write([labels[0], bad]))
        assert refusal.code == 2
        assert cause in refusal.err


def test_quarantine_from_junit_reports_to_check_and_release(strop):
    failing = junit(strop, {"cart": "F", "login": "P"}, "failing.xml")
    assert strop.call("quarantine", "check", failing).code == 1
    for build in "12":
        report = junit(strop, {"cart": "FP", "login": "P"})
        strop.output("ingest", report, "--agent", "ci", "--revision", "r", "--build", build)
    strop.ingest([{"agent": "ci", "type": "tick", "timestamp": "2026-03-01T00:00:00Z"}])
    (row,) = strop.json("quarantine")
    assert (row["task"], row["cause"], row["expires"][:10]) == ("shop::cart", "flake", "2026-03-31")
    assert "shop::cart" in strop.output("quarantine", "list")

    assert strop.json("quarantine", "check", failing)["excused"] == ["shop::cart"]
    both = strop.call("quarantine", "check", report, junit(strop, {"cart": "F", "login": "F"}, "both.xml"))
    assert (both.code, "FAILED      shop::login" in both.out) == (1, True)
    assert strop.call("quarantine", "check", junit(strop, {}, "empty.xml")).code == 1
    assert strop.call("quarantine", "check", strop.folder / "absent.xml").code == 2
    (strop.folder / "list.txt").write_text(strop.output("quarantine", "export"))
    (strop.folder / "list.json").write_text(json.dumps(strop.json("quarantine", "export")))

    for flags in (), ("--list", strop.folder / "list.txt"):
        other = strop.call("quarantine", "check", junit(strop, {"cart": "new"}, "new.xml"), *flags)
        assert (other.code, "quarantined for another error" in other.out) == (1, True)

    assert "not in quarantine" in strop.call("quarantine", "release", "shop::login").err
    assert strop.call("quarantine", "release", "shop::cart", "--note", "x" * 3000).code == 2
    assert "released from quarantine: mended" in strop.output("quarantine", "release", "shop::cart", "--note", "mended")
    assert strop.call("quarantine", "check", failing).code == 1
    for name in "list.txt", "list.json":
        assert strop.call("quarantine", "check", failing, "--list", strop.folder / name).code == 0
    assert strop.sql("SELECT countIf(NOT success) AS failures FROM runs") == [{"failures": 2}]


def test_a_mark_corrects_an_old_run_and_leaves_the_original_visible(strop):
    old = runs_of("PFP", revision="r", run_id=["p", "f", "q"], timestamp="2026-01-01T10:00:00.123456Z")
    strop.ingest([*old, *[{"success": True}] * 4200, {"agent": "b", "run_id": "p", "success": True}])
    for arguments, cause in {
        ("nothing", "false-fail"): "no run has",
        ("p", "false-pass"): "several agents have a run",
        ("q", "false-fail"): "passed, so its mark can be false-pass",
        ("f", "false-pass"): "failed, so",
        ("f", "false-fail", "--note", "x" * 3000): "note",
    }.items():
        refusal = strop.call("mark", *arguments)
        assert (refusal.code, cause in refusal.err) == (2, True), refusal

    assert "t is stable, no longer flaky" in strop.output("mark", "f", "false-fail", "--note", "the judge erred")
    assert strop.json("mark", "f", "false-fail")["changed"] is False
    assert strop.sql("SELECT success, reported_success, mark FROM runs WHERE run_id = 'f'") == [
        {"success": True, "reported_success": False, "mark": "false-fail"}
    ]
    assert strop.sql("SELECT verdict, strip FROM flaky_tasks") == [{"verdict": "stable", "strip": "PPP"}]
    assert "t is flaky" in strop.output("mark", "f", "false-pass")
    strop.output("replay", "--verify")


def test_a_ci_job_needs_only_a_reporters_token(strop, monkeypatch):
    with serving() as server:
        monkeypatch.setenv("STROP_TOKEN", server.token("reporter", agents=["ci"]))
        monkeypatch.setenv("STROP_URL", server.url)
        monkeypatch.setenv("STROP_HOME", str(strop.folder / "unused"))
        for build in "12":
            report = junit(strop, {"cart": "FP", "login": "P"})
            said = strop.output("ingest", report, "--agent", "ci", "--revision", f"r{build}", "--build", build)
        assert "3 new" in said and "1 task_quarantined" in said
        assert strop.json("quarantine", "check", junit(strop, {"cart": "F"}))["excused"] == ["shop::cart"]
        assert strop.call("quarantine", "check", junit(strop, {"cart": "new"})).code == 1
        comparison = strop.json("compare", "r1", "r2", "--check")
        assert (comparison["tasks"], comparison["residual"]) == (2, [])
        assert strop.call("quarantine", "release", "shop::cart").code == 2
    assert not (strop.folder / "unused").exists()
