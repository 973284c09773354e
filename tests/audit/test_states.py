"""`--until`, `--policy` and `diff`."""

import pytest

from tests.support import traffic
from tests.support.folding import Folding
from tests.support.histories import runs_of

EVENTS = traffic.fleet(900, agents=2)


@pytest.fixture
def export(strop, lines):
    return strop.write(lines, "export.jsonl")


def decision(lines, kind, agent="agent-0"):
    return next(line for line in lines if (line.get("kind"), line.get("agent")) == (kind, agent))


def what_if(strop, export, toml):
    (strop.folder / "policy.toml").write_text(toml)
    return strop.json("replay", export, "--policy", strop.folder / "policy.toml")


def test_until_a_time_equals_a_fold_of_the_events_up_to_it(learned, export):
    fleet = Folding(EVENTS[: 4 + 121]).fleet
    for source in ([], [export]):
        states = learned.json("replay", *source, "--until", "2026-03-01T01:02:00+01:00")
        assert [(it["agent"], it["events_hash"], it["decisions"]) for it in states] == [
            (name, agent.events_hash.hex(), agent.seq) for name, agent in fleet.items()
        ]


def test_until_a_decision_stops_at_its_event(strop, export, lines):
    applied = decision(lines, "strategy_applied")
    (state,) = strop.json("replay", export, "--until", applied["decision_id"][:8])
    assert (state["events_hash"], state["last_run_id"]) == (applied["evidence"]["events_hash"], applied["run_id"])
    assert "strategies: default = new" in strop.output("replay", export, "--until", applied["decision_id"])


@pytest.mark.parametrize(
    ("moment", "words"), [("yesterday", "a time such as"), ("0" * 20, "no decision"), ("a", "several")]
)
def test_a_moment_that_names_nothing_is_refused(strop, export, moment, words):
    result = strop.call("replay", export, "--until", moment)
    assert (result.code, words in result.err) == (2, True)


def test_diff_lists_strategies_and_policy(strop, export, lines):
    started = decision(lines, "experiment_started")
    changes = strop.json("diff", started["decision_id"], "now", export)
    assert {change["agent"] for change in changes} == {"agent-0"}
    by_name = {(change["topic"], change["name"]): (change["before"], change["after"]) for change in changes}
    assert [side["strategy"] for side in by_name["strategies", "default"]] == ["old", "new"]
    assert strop.output("diff", "start", "now", export).count("~ policy: auto_apply: false -> true") == 2
    assert "~ strategies: default: new -> old" in strop.output("diff", "now", started["decision_id"], export)
    assert strop.output("diff", "2030-01-01", "now", export) == "Nothing changed.\n"


def test_diff_lists_a_quarantine_and_its_release(strop):
    days = [f"2026-03-{day:02}T00:00:00Z" for day in range(1, 9)]
    builds = [{"build": str(number // 2)} for number in range(8)]
    strop.ingest(runs_of("FP" * 4, "login", revision="r", timestamp=days, context=builds))
    strop.ingest([{"type": "quarantine_released", "task": "login", "timestamp": "2026-04-01T00:00:00Z"}])
    assert "+ quarantines: login" in strop.output("diff", "start", "2026-03-20")
    assert "- quarantines: login" in strop.output("diff", "2026-03-20", "now")


def test_diff_lists_a_lesson(strop):
    strop.ingest([{"type": "lesson_added", "text": "Ask before deleting."}])
    (change,) = strop.json("diff", "start", "now")
    assert (change["topic"], change["before"], change["after"]["text"]) == ("lessons", None, "Ask before deleting.")
    assert "text Ask before deleting." in strop.output("diff", "start", "now")


def test_the_policy_in_force_changes_nothing(strop, export):
    for agent in what_if(strop, export, "auto_apply = true"):
        assert (agent["differences"], agent["parts_at"], agent["same"] > 3) == ([], None, True)


def test_another_policy_overrides_the_log_and_says_where_the_log_stops_speaking_for_it(strop, export, lines):
    applied = decision(lines, "strategy_applied")
    outcomes = what_if(strop, export, "auto_apply = false\nmin_sample = 300")[0]
    assert (outcomes["parts_at"]["place"], outcomes["parts_at"]["kind"]) == (applied["place"], "strategy_applied")
    changes = {(it["replayed"] or it["recorded"])["kind"]: it for it in outcomes["differences"]}
    assert (changes["strategy_applied"]["change"], changes["strategy_applied"]["is_speculative"]) == ("dropped", False)
    assert (changes["experiment_won"]["change"], changes["experiment_won"]["is_speculative"]) == ("later", True)

    lived = Folding([it | {"auto_apply": False, "min_sample": 300} if "auto_apply" in it else it for it in EVENTS])
    assert changes["strategy_proposed"]["replayed"]["place"] == lived.decided("strategy_proposed")[0].place
    text = strop.output("replay", export, "--policy", strop.folder / "policy.toml")
    assert f"speaks for this policy up to event {applied['place']}" in text


def test_a_bad_policy_is_refused_with_its_range(strop, export):
    (strop.folder / "policy.toml").write_text("min_confidence = 2")
    result = strop.call("replay", export, "--policy", strop.folder / "policy.toml")
    assert (result.code, "min_confidence" in result.err) == (2, True)


def test_an_answer_from_a_damaged_export_says_so(strop, lines):
    result = strop.call("replay", strop.write(lines[:-100]))
    assert (result.code, "cut short" in result.err) == (1, True)
