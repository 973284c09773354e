"""A served store that fills every page: the shipped example data, and an agent with markup in every text field."""

import html
import json
import os
import random
import re
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import pytest

from strop.server.dashboard.visit import url
from strop_schemas.json_codec import parse_fields
from tests.support.cluster import STACK, Cluster
from tests.support.server import serving
from tests.support.trials import TICK, started

EXAMPLE = Path(__file__).parents[2] / "examples" / "demo" / "text-to-sql.jsonl"
PHONE = {"width": 360, "height": 740}
MARKUP = """-/'"></pre><img class=planted src=x onerror=alert(1)>&amp;{{7*7}} {q:String}%s $(exit)\\#?"""


def marked(name):
    return f"{MARKUP} {name}"


AGENT, OLD, NEW = marked("agent"), marked("old"), marked("new")
PROPOSING, APPLYING = marked("proposing"), marked("applying")


def _experiment(rng, name, slot):
    configs = {NEW: {marked("key"): marked("prompt")}}
    yield started(OLD, NEW, experiment=name, slot=slot, configs=configs)
    for number in range(400):
        strategy = rng.choice((OLD, NEW))
        success = rng.random() < (0.98 if strategy == NEW else 0.6)
        yield {
            "run_id": marked(f"{name.split()[-1]} {number}"),
            "strategy": strategy,
            "slot": slot,
            "experiment": name,
            "success": success,
            "error": None if success else marked("failed"),
            "duration_ms": rng.randrange(500, 900),
            "cost_usd": 0.01,
            "context": {marked("key"): marked("value")},
        }


def _builds():
    for build in range(24):
        outcomes = {"flaky": build % 5 in (0, 1, 4), "fixed": build >= 8, "broken": build < 8}
        for task, success in (outcomes | {f"steady {number}": True for number in range(5)}).items():
            yield {
                "run_id": marked(f"{task} {build}"),
                "task": marked(task),
                "success": success,
                "error": None if success else f"AssertionError: {marked('in a build')}",
                "revision": marked(f"revision {build // 8}"),
                "source": marked("source"),
                "context": {"build": str(build), "change_kind": marked("kind")},
            }


def marked_events():
    rng = random.Random(3)
    events = [
        {"type": "policy_set", "auto_apply": True, "cycle_seconds": 86_400, "by": marked("operator")},
        *_experiment(rng, APPLYING, marked("first slot")),
        TICK,
        {"type": "policy_set", "auto_apply": False, "by": marked("operator")},
        *_experiment(rng, PROPOSING, marked("second slot")),
        TICK | {"timestamp": datetime.now(UTC).isoformat()},
        *_builds(),
        {"type": "lesson_suggested", "text": marked("advice"), "task": marked("flaky")},
        {"type": "experiment_stopped", "experiment": marked("never started")},
        {"type": "run_marked", "run_id": marked("fixed 0"), "mark": "confirmed-bug", "note": marked("note")},
    ]
    return [event | {"agent": AGENT} for event in events]


def all_events():
    return [*map(json.loads, EXAMPLE.read_text("utf-8").splitlines()), *marked_events()]


def send(server, events):
    numbered = [{"event_id" if "type" in it else "run_id": os.urandom(8).hex()} | it for it in events]
    server.store.log.append([parse_fields(event) for event in numbered])
    server.store.learn()


@contextmanager
def served_scene(home, events=all_events, on_kafka=False):
    """For a fixture that outlives a test, and so cannot count on `embedded_home` or `cluster`."""
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        for name in [name for name in os.environ if name.startswith("STROP_")]:
            patch.delenv(name)
        patch.setenv("STROP_HOME", str(home))
        patch.setattr("strop.server.scheduler.watch", lambda _, stop: None)
        if on_kafka:
            name = f"test_{os.urandom(6).hex()}"
            clickhouse = f"{STACK['STROP_CLICKHOUSE'].rsplit('/', 1)[0]}/{name}"
            own = {"STROP_TOPIC_PREFIX": name, "STROP_CLICKHOUSE": clickhouse, "STROP_PARTITIONS": "4"}
            for variable, value in (STACK | own).items():
                patch.setenv(variable, value)
            cluster = Cluster(home, None)
            stack.callback(cluster.kill_workers)
            cluster.start_worker()
        with serving() as server:
            send(server, events())
            yield server


def pass_time(page):
    page.clock.run_for(5_000)


def addresses(server):
    """Every page, with the marked agent's text on it."""
    mine = {"agent": AGENT}
    pattern = server.store.query("SELECT pattern_id FROM patterns WHERE agent = {agent:String} AND reported", **mine)
    decision = server.sql("SELECT decision_id FROM decisions WHERE kind = 'strategy_applied'")
    return [
        *("/", "/experiments", "/patterns", "/flaky", "/quarantine", "/convergence", "/decisions", "/rejected"),
        url("/comparison", before=marked("revision 0"), after=marked("revision 1"), **mine),
        url("/act", do="release", task=marked("flaky"), **mine),
        *(url(path, **mine) for path in ("/agent", "/runs", "/tasks")),
        url("/experiment", name=PROPOSING, **mine),
        url("/pattern", id=pattern[0]["pattern_id"], **mine),
        url("/decision", id=decision[0]["decision_id"]),
    ]


def text_of(response):
    assert response.status_code == 200, response.text
    content = response.text.partition("<main")[2]
    return " ".join(html.unescape(re.sub(r"<[^<>]*>", " ", content)).split())


def found_in(response, pattern):
    return [html.unescape(it) for it in re.findall(pattern, response.text)]
