import json

import pytest

from tests.support.trials import AUTO_APPLY, Loop, Trial, started

CLEAR_WIN = {"a": 0.6, "b": 0.93}


def timeouts_of_a(run):
    return "TimeoutError: no answer" if run["strategy"] == "a" and not run["success"] else None


def start_win_approve_and_roll_back(strop):
    config = strop.folder / "b.json"
    config.write_text('{"model": "large"}')
    strop.output("experiment", "start", "e", "a", "b", "--agent", "a", "--config", f"b=@{config}")
    strop.ingest(Trial().make(400, CLEAR_WIN, duration_ms=1200, cost_usd=0.02, error=timeouts_of_a))

    shown = strop.json("experiment", "show", "e")
    assert (shown["status"], shown["blockers"]) == ("won", ["auto-apply is off, so it needs an approval"])
    baseline, challenger = shown["arms"]
    assert baseline["success_low"] < 0.6 < baseline["success_high"] and challenger["config"] == {"model": "large"}
    assert [(row["strategy"], row["effect"]) for row in shown["patterns"]] == [("b", "removes")]
    (proposal,) = strop.json("proposals")
    text = strop.output("experiment", "show", "e")
    assert all(part in text for part in ("1.2 s", "$0.0200", "removes", f"strop approve {proposal['proposal_id']}"))

    applied, *others = strop.json("approve", proposal["proposal_id"][:8], "--note", "looks right")
    assert [it["kind"] for it in others] == ["experiment_ended"]
    (serving,) = strop.sql("SELECT * FROM strategies")
    assert (serving["strategy"], json.loads(serving["config"])) == ("b", {"model": "large"})
    assert serving["applied_by"] == applied["decision_id"] and strop.json("proposals") == []
    assert applied["decision_id"] in strop.output("proposals", "--all")

    assert "b is rolled back to a" in strop.output("rollback", applied["decision_id"][:8])
    assert "b replaces a" in strop.output("approve", "e")
    assert [it["kind"] for it in strop.json("rollback", "--cycle", 1)] == ["strategy_rolled_back"]
    history = strop.sql("SELECT * FROM experiment_history WHERE strategy = 'b' ORDER BY experiment_runs")
    assert history[0]["confidence"] < 0.9 < history[-1]["confidence"]
    strop.output("replay", "--verify")


def test_from_start_to_rollback(strop):
    start_win_approve_and_roll_back(strop)


def test_from_start_to_rollback_on_kafka(cluster):
    cluster.start_worker()
    start_win_approve_and_roll_back(cluster)


def test_list_stop_and_reject(strop):
    assert "No experiments" in strop.output("experiment", "list")
    strop.ingest([started(), *Trial().make(300, CLEAR_WIN), started(agent="other"), AUTO_APPLY | {"agent": "other"}])
    assert "it could be a, other" in strop.call("experiment", "stop", "e").err
    assert "operator stopped it (enough)" in strop.output(
        "experiment", "stop", "e", "--agent", "other", "--note", "enough"
    )
    assert [row["agent"] for row in strop.json("experiment", "list", "--live")] == ["a"]
    assert "An operator rejected b" in strop.output("reject", "e")
    assert [row["result"] for row in strop.json("experiment", "list")] == ["baseline_kept", "stopped"]


def test_names_stay_text(strop):
    name = "x'); DROP [bold]\x1b[2J"
    strop.output(
        "experiment", "start", name, "a'\\", "[red]b", "--agent", "a", "--weight", "a'\\=9", "--weight", "[red]b=1"
    )
    text = strop.output("experiment", "show", name) + strop.output("experiment", "list")
    assert "\x1b" not in text and "[red]b" in text
    assert [arm["weight"] for arm in strop.json("experiment", "show", name)["arms"]] == [0.9, 0.1]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("experiment start f a", "at least 2"),
        ("experiment start f a b", "already runs the experiment 'e'"),
        ("experiment start f a b --config b", "STRATEGY=VALUE"),
        ("experiment start f a b --config b={", "--config for b: not valid JSON"),
        ("experiment start f a b --config b=3", "valid dictionary"),
        ("experiment start f a b --config b=@missing.json", "missing.json"),
        ("experiment start f a b --ramp 5,x", "a ramp is rising percentages"),
        ("experiment start f a b --ramp 25,5", "such as 5,25,50, not '25,5'"),
        ("experiment start f a b --where tier", "KEY=VALUE"),
        ("experiment start f a b --limit cheap", "a limit is written like"),
        ("experiment start f a b --limit pattern.ff<=1%", "no pattern of failed runs has the id"),
        ("experiment set e", "either weights or a ramp"),
        ("experiment show f", "no experiment is named 'f'"),
        ("approve e", "no proposal has"),
        ("rollback", "either a decision or a --cycle"),
        ("rollback 0123abcd", "no decision has the id"),
        ("rollback --cycle 1", "cycle 1"),
        ("rollback --cycle 1 --agent typo", "no agent is named 'typo'"),
    ],
)
def test_a_wrong_call_gets_one_line(strop, command, cause):
    strop.ingest([started()])
    result = strop.call(*command.split())
    assert result.code == 2 and cause in result.err and result.err.count("\n") == 1


def test_a_ramp_is_shown_and_can_be_set(strop):
    strop.output("experiment", "start", "e", "a", "b", "--agent", "a", "--ramp", "5,25%,100", "--limit", "refund<=5")
    text = strop.output("experiment", "show", "e")
    assert all(part in text for part in ("stage 1 of 2, with 5%", "Stage 2, at 25%, needs:", "context.refund"))
    assert "now draws a 70%, b 30%" in strop.output("experiment", "set", "e", "--weight", "a=7", "--weight", "b=3")


def test_a_table_is_shown_with_its_savings_and_is_the_next_baseline(strop):
    table = {"routes": [{"when": {"topic": "chat"}, "strategy": "small"}]}
    arguments = "e", "large", "t", "--agent", "a", "--goal", "cost", "--table", f"t={json.dumps(table)}"
    strop.output("experiment", "start", *arguments)
    loop = Loop(AUTO_APPLY, started("large", "t", goal="cost", tables={"t": table}))
    topics = {"context": lambda: {"topic": loop.rng.choice(["chat", "law"])}}
    loop.follow(2500, {"large": 0.9, "small": 0.99}, 250, **topics, cost_usd=loop.priced(large=0.03, small=0.01))
    strop.ingest([AUTO_APPLY, *loop.events[2:]])
    chat, rest = strop.sql("SELECT * FROM routes ORDER BY route")
    assert (chat["context"], chat["serving"], rest["saved_usd"]) == ("topic is chat", True, 0)
    assert chat["saved_usd"] == pytest.approx(0.01 * (2500 - loop.row()["runs"]), rel=0.25)
    assert "Saved so far: about $" in strop.output("experiment", "show", "e")
    assert "small against t, for each topic" in strop.output(
        "experiment", "start", "f", "large", "small", "--per", "topic"
    )
    assert "still learning" in strop.output("experiment", "show", "f")


@pytest.mark.parametrize("store", ["strop", pytest.param("cluster", marks=pytest.mark.kafka)])
def test_a_learned_table_serves_and_replay_derives_it_again(store, request):
    strop = request.getfixturevalue(store)
    loop = Loop(AUTO_APPLY, started("large", "small", goal="cost", per=["topic"]))

    def rates(context):
        return {"large": 0.96, "small": 0.99 if context["topic"] == "chat" else 0.6}

    topics = {"context": lambda: {"topic": loop.rng.choice(["chat", "law"])}}
    loop.follow(5000, rates, 250, **topics, cost_usd=loop.priced(large=0.03, small=0.01))
    if store == "cluster":
        strop.start_worker()
    strop.ingest(loop.events)
    routes = strop.sql("SELECT context, strategy FROM routes WHERE serving ORDER BY route")
    assert [tuple(row.values()) for row in routes] == [("topic is chat", "small"), ("otherwise", "large")]
    assert strop.json("replay", "--verify")["verified"]


def test_the_better_winner_comes_first_and_rows_say_what_serves_now(strop):
    strop.ingest([started("a", "b", "c"), *Trial().make(1500, {"a": 0.5, "b": 0.72, "c": 0.93})])
    better, lesser = strop.json("proposals")
    assert (better["strategy"], len(better["blockers"]), len(lesser["blockers"])) == ("c", 1, 2)

    def shown():
        row = strop.json("experiment", "show", "e")
        return row["leader"], row["serving"], row["rolled_back"], [arm["weight"] for arm in row["arms"]]

    applied, _ = strop.json("approve", lesser["proposal_id"])
    assert shown() == ("b", "b", False, [0, 1, 0])
    strop.output("rollback", applied["decision_id"])
    assert shown() == ("b", "a", True, [1, 0, 0])
    assert "is not open" in strop.call("approve", better["proposal_id"]).err


def test_spaces_around_a_condition_are_no_part_of_it(strop):
    strop.output("experiment", "start", "e", "a", "b", "--agent", "a", "--where", "plan = team pro ")
    assert strop.sql("SELECT confined_to FROM experiments") == [{"confined_to": "plan is team pro"}]


@pytest.mark.parametrize("option", [("--per", "Topic"), ("--where", "topik=billing")])
def test_a_misspelt_context_key_is_pointed_out(strop, option):
    strop.ingest([{"success": True, "context": {"topic": "billing"}}])
    result = strop.call("experiment", "start", "e", "a", "b", *option)
    assert (result.code, result.err.endswith("did you mean 'topic'?\n")) == (0, True)
