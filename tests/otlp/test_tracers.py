"""What each tracer really exported, a span a request, for agents on a fake model that uses 110 tokens a call.

Every prompt and answer is PRIVATE, and the tool `lookup` always fails. docs/opentelemetry.md has the versions.
"""

import gzip
import json
from pathlib import Path

import pytest

from strop.importers.otlp.files import read_otlp
from strop.importers.otlp.held_traces import HeldTraces
from strop.importers.otlp.reading import read_message
from strop_schemas.json_codec import encode_lines
from strop_schemas.run import Run

VERCEL = [("gen", True, 220, 1), ("genfail", False, None, 0), ("stream", True, 220, 1), ("streamfail", False, None, 0)]
HAND_OFF = [("Triage", True, 110, 0), ("Refunds", True, 220, 1), ("Refunds", False, 110, 1)]
GRAPH = [("refunds", True, 220, 1), ("refunds", False, None, 0)]
# Each run's agent, success, tokens and failed steps.
EXPECTED = {
    "vercel-5": VERCEL,
    "vercel-6": VERCEL,
    "openinference-agents": HAND_OFF,
    "openllmetry-agents": HAND_OFF,
    "openinference-langgraph": GRAPH,
    "openllmetry-langgraph": GRAPH,
    "openllmetry": [
        *[("triage", True, 110, 1)] * 2,
        *[("flow", True, 220, 0), ("triage", False, None, 1), ("gen", True, 110, 0)],
        # It was cancelled, of which OpenLLMetry records nothing. Then comes a plain model call.
        *[("slow", True, None, 0), ("shop", True, 110, 0)],
    ],
    "langfuse": [
        *[("plain", True, 110, 1), ("triage", False, None, 1), ("manual", False, 110, 0)],
        *[("g", True, 110, 0), ("slow", False, None, 0)],
    ],
}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_tracers_own_export_gives_each_run_once(name, tmp_path):
    lines = gzip.decompress((Path(__file__).parent / "recorded" / f"{name}.jsonl.gz").read_bytes()).splitlines()
    runs = [it for it in read_otlp(map(json.loads, lines), None, "file") if isinstance(it, Run)]
    assert [(run.agent, run.success, run.tokens, len(run.failed_steps or ())) for run in runs] == EXPECTED[name]
    assert all(run.cost_usd for run in runs if run.tokens)
    assert {step.tool for run in runs for step in run.failed_steps or ()} == {"lookup"}

    posted = []
    traces = HeldTraces(tmp_path / "otlp.sqlite", posted.extend)
    # Its OpenAI instrumentor repeats each call in a trace of its own, which is seen only within one request.
    for request in [lines] if name == "openinference-langgraph" else ([line] for line in lines):
        traces.add([piece for line in request for piece in read_message(line, "test")])
    traces.close()
    assert sorted(posted, key=lambda run: run.timestamp) == runs
    assert b"PRIVATE" not in encode_lines(runs) + b"".join(path.read_bytes() for path in tmp_path.iterdir())
