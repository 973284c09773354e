"""OFREP, through OpenFeature's own providers."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from openfeature import api
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext

from tests.support.cluster import wait_until
from tests.support.programs import needs_program

EXAMPLE = Path(__file__).parents[2] / "examples" / "typescript"
FLAGS = "/ofrep/v1/evaluate/flags"
START = {"type": "experiment_started", "agent": "shop", "experiment": "e", "baseline": "a", "strategies": ["a", "b"]}


def steer(server, *events, slots=1):
    assert not server.post("/v1/events", json=events, headers=server.bearer("operator")).json()["rejected"]
    context = {"context": {"agent": events[-1]["agent"]}}
    wait_until(lambda: len(server.post(FLAGS, json=context).json()["flags"]) == slots)


@pytest.fixture
def flags(server):
    api.set_provider_and_wait(OFREPProvider(server.url))
    yield api.get_client()
    api.clear_providers()


def test_the_python_provider_gets_strategies_and_what_a_run_must_log(server, flags):
    def evaluate(slot, key=None, **attributes):
        return flags.get_object_details(slot, {"own": 1}, EvaluationContext(key, {"agent": "shop"} | attributes))

    assert (evaluate("default").value, evaluate("default").error_code.name) == ({"own": 1}, "FLAG_NOT_FOUND")
    routed = START | {"experiment": "r", "slot": "model", "per": ["tier"], "goal": "cost"}
    sticky = START | {"experiment": "s", "slot": "tone", "sticky": True}
    steer(server, START | {"configs": {"b": {"retries": 2}}}, routed, sticky, slots=3)

    drawn = {it.variant: it for it in (evaluate("default") for _ in range(40))}
    assert {name: it.value for name, it in drawn.items()} == {"a": {}, "b": {"retries": 2}}
    assert (drawn["b"].reason, drawn["b"].flag_metadata) == (
        "SPLIT",
        {"strop.agent": "shop", "strop.strategy": "b", "strop.experiment": "e", "strop.weights": '{"a":0.5,"b":0.5}'},
    )
    model = evaluate("model", tier="pro", email="not logged")
    assert sorted(model.flag_metadata) == ["strop.agent", "strop.context.tier", "strop.slots.model"]
    assert json.loads(model.flag_metadata["strop.slots.model"])["strategy"] == model.variant
    for key in map(str, range(8)):
        over_http = server.get("/v1/assignment", params={"agent": "shop", "slot": "tone", "key": key}).json()
        assert evaluate("tone", key).variant == over_http["strategy"]
    log = server.get("/v1/assignment?agent=shop&slot=model&context=tier=pro&context=other=1").json()["log"]
    assert (log["context"], sorted(log["weights"])) == ({"tier": "pro"}, ["a", "b"])

    bulk = server.post(FLAGS, json={"context": {"agent": "shop"}}).json()["flags"]
    assert sorted(it["key"] for it in bulk) == ["default", "model", "tone"]
    unnamed = flags.get_object_details("default", {}, EvaluationContext("key"))
    assert (unnamed.error_code.name, unnamed.error_message) == ("INVALID_CONTEXT", "context.agent is missing")
    confined = server.bearer("reporter", agents=["other"])
    for path in (FLAGS, f"{FLAGS}/default"):
        assert server.post(path, json={"context": {"agent": "shop"}}, headers=confined).status_code == 403


@needs_program("npm")
def test_the_typescript_example_closes_the_loop(server, tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "example", ignore=shutil.ignore_patterns("node_modules"))
    subprocess.run(["npm", "install", "--prefer-offline", "--no-audit", "--loglevel=error"], cwd=folder, check=True)
    experiment = {"agent": "maths", "baseline": "terse", "strategies": ["terse", "careful"]}
    configs = {"careful": {"instructions": "Check your sum."}}
    policy = {"type": "policy_set", "agent": "maths", "auto_apply": True}
    steer(server, policy, START | experiment | {"configs": configs})
    environment = os.environ | {"STROP_URL": server.url, "STROP_TOKEN": server.token("reporter", agents=["maths"])}
    result = subprocess.run(["npm", "start"], cwd=folder, env=environment, capture_output=True, text=True, timeout=200)
    assert "every run gets the strategy careful" in result.stdout, result
    count = int(result.stdout.partition("After ")[2].split()[0])
    assert server.sql("SELECT agent, count() AS runs, sum(tokens) AS tokens FROM runs GROUP BY agent") == [
        {"agent": "maths", "runs": count, "tokens": 22 * count}
    ]
