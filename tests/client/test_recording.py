import asyncio
import sys
import threading
import uuid
from decimal import Decimal

import numpy as np
import pytest

from strop import Client, StropError
from strop_schemas.events.corrections import RunScored


def test_a_block_is_a_run_with_what_the_agent_set(client, logged):
    with client.run("refund", context={"tier": "pro"}) as run:
        run.tokens += 5
        run.tokens += 7
        run.cost_usd = 0.25
        run.context["retries"] = 2
    (it,) = logged()
    assert (it.agent, it.task, it.success, it.run_id) == ("a", "refund", True, run.run_id)
    assert (it.tokens, it.cost_usd, it.context) == (12, 0.25, {"tier": "pro", "retries": "2"})
    assert it.duration_ms is not None and it.timestamp is not None
    assert (it.strategy, it.score, it.error, it.source) == (None,) * 4


def test_an_exception_passes_unchanged_and_is_logged_without_its_secret(client, logged):
    error = KeyError("password=hunter2 in caf\udce9.txt")
    with pytest.raises(KeyError) as raised, client.run():
        raise error
    assert raised.value is error and error.__context__ is None
    (it,) = logged()
    assert not it.success
    assert it.error.startswith("Traceback") and "KeyError: 'password=[redacted] in caf" in it.error


@pytest.mark.parametrize(("code", "success"), [(0, True), (None, True), (3, False)])
def test_an_exit_is_judged_by_its_code(client, logged, code, success):
    with pytest.raises(SystemExit), client.run():
        sys.exit(code)
    assert [it.success for it in logged()] == [success]


def test_a_run_can_fail_without_raising_and_span_callbacks(client, logged):
    run = client.run("t")
    run.begin()
    run.fail("wrong answer in caf\udce9.txt")
    run.end()
    run.end()
    assert [(it.success, it.error) for it in logged()] == [(False, "wrong answer in caf\\udce9.txt")]


def test_a_later_score_reaches_the_runs_view(client, strop):
    client.score(client.record("t", success=True, duration_ms=12), 0.75)
    assert client.flush(60)
    assert strop.sql("SELECT task, duration_ms, score FROM runs") == [{"task": "t", "duration_ms": 12, "score": 0.75}]


def test_what_the_agent_changes_afterwards_is_not_logged(client, logged):
    context = {}
    for step in "xy":
        context["step"] = step
        client.record(success=True, context=context)
    assert [it.context for it in logged()] == [{"step": "x"}, {"step": "y"}]


def test_the_clients_own_fields_go_with_every_run(logged):
    Client("b", revision="9f2c1", context={"region": "eu"}).record(success=True, context={"tier": "pro"})
    assert [(it.agent, it.revision, it.context) for it in logged()] == [("b", "9f2c1", {"region": "eu", "tier": "pro"})]


def test_runs_in_ci_say_so(logged, monkeypatch):
    monkeypatch.setenv("CI", "true")
    monkeypatch.setenv("GITHUB_SHA", "9f2c1")
    Client("a").record(success=True)
    Client("a", source="canary").record(success=True)
    assert [(it.source, it.revision) for it in logged()] == [("ci", "9f2c1"), ("canary", "9f2c1")]


def test_values_of_other_types_are_understood(client, logged):
    client.record(uuid.UUID(int=1), success=np.True_, tokens=np.int64(9), cost_usd=Decimal("0.5"), score=np.float64(1))
    assert [(it.task, it.success, it.tokens, it.cost_usd, it.score) for it in logged()] == [
        (str(uuid.UUID(int=1)), True, 9, 0.5, 1)
    ]


class Unprintable:
    def __str__(self):
        raise RuntimeError


LOOP = {}
LOOP["self"] = LOOP


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"score": 7}, "score"),
        ({"success": None}, "success is missing"),
        ({"task": "t" * 5_000}, "task"),
        ({"context": "text"}, "context"),
        ({"context": LOOP}, "JSON"),
        ({"task": Unprintable()}, "JSON"),
        ({"task": "\ud800"}, ""),
        ({"assignment": "b"}, "JSON"),
    ],
)
def test_an_invalid_run_becomes_a_rejection_and_the_next_is_logged(client, logged, caplog, fields, cause):
    client.record(**{"success": True} | fields)
    client.record("next", success=True)
    rejection, run = logged()
    assert (rejection.type, rejection.agent, run.task) == ("rejected", "a", "next")
    assert cause in rejection.cause
    assert client.delivery().rejected == 1 and "was rejected" in caplog.text


def test_a_rejection_is_queryable_and_holds_no_secret(client, strop):
    client.record(success=True, tokens=-1, context={"token": "abc"}, error="api_key=abcd1234efgh")
    assert client.flush(60)
    (row,) = strop.sql("SELECT * FROM rejected_events")
    assert "tokens" in row["cause"] and "abc" not in row["raw"]


def test_an_unknown_field_costs_no_run_and_is_named_once(client, logged, caplog):
    for _ in range(2):
        with client.run() as run:
            run.cost = 3
    assert [it.success for it in logged()] == [True, True]
    assert caplog.text.count("no field 'cost'") == 1


def test_a_client_sends_any_event_but_an_operators(client, logged):
    client.send(RunScored(agent="a", run_id="r", score=1))
    client.send({"type": "policy_set", "auto_apply": True})
    score, rejection = logged()
    assert score.type == "run_scored" and score.event_id
    assert rejection.type == "rejected" and "for operators" in rejection.cause


def test_threads_lose_nothing_and_keep_their_order(client, logged):
    def work(name):
        for number in range(2_000):
            with client.run(name):
                client.current_run().tokens = number

    threads = [threading.Thread(target=work, args=[name]) for name in "wxyz"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    runs = logged()
    assert len({it.run_id for it in runs}) == 8_000
    assert all([it.tokens for it in runs if it.task == name] == list(range(2_000)) for name in "wxyz")


def test_tasks_have_runs_of_their_own_and_a_cancelled_one_is_a_failure(client, logged):
    async def work(name, seconds):
        async with client.run(name):
            await asyncio.sleep(seconds)
            client.current_run().context["name"] = name

    async def main():
        async with client:
            await asyncio.gather(work("x", 0.002), work("y", 0.001))
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(work("slow", 60), 0.01)
            assert await client.aflush(60)

    asyncio.run(main())
    runs = {it.task: it for it in logged()}
    assert (runs["x"].context, runs["y"].context) == ({"name": "x"}, {"name": "y"})
    assert not runs["slow"].success and "CancelledError" in runs["slow"].error


def test_the_current_run_is_the_innermost_and_outside_any_is_never_logged(client, logged):
    with client.run("outer") as outer:
        with client.run("inner") as inner:
            assert client.current_run() is inner
        assert client.current_run() is outer
    client.current_run().tokens = 1
    assert [it.task for it in logged()] == ["inner", "outer"]


def test_closing_ends_the_threads_and_the_client_still_works(client, logged):
    with client:
        client.record(success=True)
        client.assign()
    for thread in threading.enumerate():
        if thread.name in ("strop-sender", "strop-packer"):
            thread.join(30)
            assert not thread.is_alive()
    client.record(success=True)
    assert len(logged()) == 2


def test_closing_one_client_costs_another_no_run(client, logged):
    busy = threading.Thread(target=lambda: [client.record(success=True) for _ in range(20_000)])
    busy.start()
    while busy.is_alive():
        Client("b").close(60)
    assert len({it.run_id for it in logged()}) == 20_000


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"agent": ""}, "name"),
        ({"url": "127.0.0.1:8000"}, "STROP_URL"),
        ({"url": "http://me:hunter2@127.0.0.1"}, "STROP_TOKEN"),
        ({"url": "http://127.0.0.1", "token": "hunter2\nx"}, "STROP_TOKEN"),
        ({"kafka": "kafka://127.0.0.1"}, "HOST:PORT"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_at_once(settings, cause):
    with pytest.raises(StropError, match=cause) as raised:
        Client(**{"agent": "a"} | settings)
    assert "hunter2" not in str(raised.value)
