"""Each operation of `strop.app`, through a server, with each role and with a token for one agent."""

import subprocess
import sys

import pytest
from pydantic_core import to_json

from strop.app.core import operations
from strop.connections.remote import RemoteConnection
from strop_schemas.errors import Forbidden, NotFound, Refused, StropError

# Written out, so that a declaration that opens an operation to more callers fails here.
FOR_ANY_TOKEN = {
    "compare_sides",
    "get_brief",
    "get_ingest_results",
    "get_recommendation",
    "get_time",
    "list_excuses",
    "wait_until_learned",
}
# In an order in which each has something to act on.
ACTIONS = [
    "suggest_lesson",
    "accept_regression",
    "release_tasks",
    "mark_run",
    "approve_lesson",
    "reject_lesson",
    "add_lesson",
    "forget_lesson",
    "approve_proposal",
    "roll_back_strategy",
    "reject_proposal",
    "start_experiment",
    "set_experiment",
    "stop_experiment",
    "set_policy",
    "train_flaky_model",
    "close_cycles",
    "roll_back_lessons",
    "erase_runs",
]
NEEDS_EVERY_AGENT = {"check_store"}


def request_for(name, agent, server):
    """Fields that name this agent's things, without naming the agent if the operation allows that."""

    def first(column, rest):
        return next((row[column] for row in server.store.query(f"SELECT {column} FROM {rest}", it=agent)), "none")

    own = "WHERE agent = {it:String}"
    lookups = {
        "decision_id": f"decisions {own} ORDER BY kind != 'strategy_applied', seq",
        "pattern_id": f"patterns {own}",
        "lesson_id": f"lessons {own} AND text LIKE '{'Ask' if name == 'reject_lesson' else 'Retry'}%'",
    }
    examples = {
        "agent": agent,
        "agents": [agent],
        "run_id": f"{agent}-failed",
        "experiment": f"{agent}-trial",
        "proposal": f"{agent}-trial",
        "before": f"{agent}-v1",
        "after": f"{agent}-v2",
        "first": "tier",
        "second": "site",
        "tasks": [f"{agent}-test"],
        "labels": [{"agent": agent, "task": f"{agent}-test", "flaky": True}],
        "mark": "confirmed-bug",
        "text": f"{name} for {agent}.",
        "settings": {"auto_apply": True},
        "since": "start",
        "since_ms": 0,
        "batch": 1,
        "query": "SELECT * FROM runs",
    }
    second = {"experiment": f"{agent}-second"}
    special = {
        "start_experiment": second | {"strategies": ["a", "b"], "slot": "other", "allocation": "fixed", "agent": agent},
        "set_experiment": second | {"weights": {"a": 0.9, "b": 0.1}},
        "stop_experiment": second,
        "erase_runs": {"run_id": f"{agent}-failed", "agent": agent},
    }
    wanted = [field for field, spec in operations()[name].request_type.model_fields.items() if spec.is_required()]
    wanted += ["decision_id"] * (name == "roll_back_strategy")
    return special.get(name) or {it: first(it, lookups[it]) if it in lookups else examples[it] for it in wanted}


def ask(connection, name, fields):
    """All that the caller gets, as text."""
    operation = operations()[name]
    answer = connection.answer(operation, operation.request(fields))
    return (b"".join(answer.data) + to_json(answer.notices) if operation.is_stream else to_json(answer)).decode()


def naming(agent, name, fields):
    return fields | ({"agent": agent} if "agent" in operations()[name].request_type.model_fields else {})


def test_each_role_and_a_confined_token_can_do_their_part_and_no_more(server):
    assert {name for name, it in operations().items() if it.is_action} == set(ACTIONS)
    questions = [name for name in operations() if name not in ACTIONS]
    tokens = {role: server.token(role) for role in ("reporter", "viewer")}
    tokens |= {"operator": server.operator, "confined": server.token("operator", "team", ["sh*"])}
    reporter, viewer, operator, confined = (RemoteConnection(server.url, it, print) for it in tokens.values())

    def decisions_of(agent):
        return server.store.query("SELECT * FROM decisions WHERE agent = {it:String} ORDER BY seq", it=agent)

    before = decisions_of("payroll")
    for name in questions + ACTIONS:
        own, foreign = request_for(name, "shop", server), request_for(name, "payroll", server)
        named = naming("payroll", name, foreign)
        for caller, may in (
            (reporter, name in FOR_ANY_TOKEN or name == "suggest_lesson"),
            (viewer, name in questions),
        ):
            if not may:
                with pytest.raises(Forbidden, match="role"):
                    ask(caller, name, named)
            elif name in questions:
                ask(caller, name, named)
            else:
                ask(caller, name, naming("shop", name, own | {"text": "A reporter's."}))

        if "agent" in named:
            with pytest.raises(Forbidden, match="not for the agent"):
                ask(confined, name, named)
        if ("payroll" in str(foreign) and "text" not in foreign) or any(it.endswith("_id") for it in foreign):
            with pytest.raises((NotFound, Forbidden)):
                ask(confined, name, foreign)
        if name in NEEDS_EVERY_AGENT:
            with pytest.raises(Forbidden, match="every agent"):
                ask(confined, name, own)
        else:
            assert "payroll" not in ask(confined, name, own), name
    assert decisions_of("payroll") == before
    steered = server.store.query("SELECT DISTINCT operator FROM events WHERE agent = 'shop' ORDER BY operator")
    assert [row["operator"] for row in steered] == ["maria", "reporter", "team"]

    for name in ACTIONS:
        ask(operator, name, naming("payroll", name, request_for(name, "payroll", server)))
    for connection in (reporter, viewer, operator, confined):
        connection.close()


def test_an_action_with_a_key_is_carried_out_once_and_keeps_its_note(server):
    approval = {"proposal": "shop-trial", "note": "Reviewed"}
    headers = {"authorization": f"Bearer {server.operator}", "idempotency-key": "click"}
    first, second = (server.post("/api/approve_proposal", json=approval, headers=headers).json()["data"] for _ in "12")
    assert (first["changed"], second) == (True, first | {"changed": False})
    (applied,) = [it for it in first["decisions"] if it["kind"] == "strategy_applied"]
    assert (applied["evidence"]["by"], applied["evidence"]["note"]) == ("maria", "Reviewed")
    with RemoteConnection(server.url, server.operator, print) as connection:
        for fields, cause in (
            (approval, "is not open"),
            (approval | {"proposal": "payroll-trial", "idempotency_key": "click"}, "another request"),
        ):
            with pytest.raises(Refused, match=cause):
                ask(connection, "approve_proposal", fields)
        with pytest.raises(StropError, match="'colour' is not one of agent, run_id"):
            ask(connection, "list_runs", {"order": "colour"})
    assert server.store.query("SELECT count() AS n FROM rejected_events") == [{"n": 2}]


def test_requests_results_and_commands_load_nothing_heavy():
    script = (
        "import sys, strop.cli.main, strop.connections.remote, strop.app.core as c; c.operations(); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "pyarrow", "river", "chdb", "faust", "fastapi", "strop_processors"} & set(loaded)
