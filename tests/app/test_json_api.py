"""Lists, lag, and the API against its own description."""

import os

import schemathesis
from hypothesis import HealthCheck, Phase, assume, given, settings
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from strop.app.core import operations
from tests.support.server import serving

# Each folds the whole log again, which is too slow to do for every example.
SLOW = {"verify_log", "replay_states", "diff_states", "try_policy", "check_store"}


def test_lists_are_filtered_ordered_and_paged_with_totals(server):
    def runs(**query):
        reply = server.get("/api/list_runs", params=query, headers={"authorization": f"Bearer {server.operator}"})
        return reply.json()["data"]

    hour = {"agent": "shop", "since": "2026-03-01T01:00:00Z", "until": "2026-03-01T03:00:00+01:00"}
    pages = [runs(**hour, limit=25, offset=offset) for offset in (0, 25, 50)]
    assert [(it["total"], it["next_offset"]) for it in pages] == [(60, 25), (60, 50), (60, None)]
    assert [it["run_id"] for page in pages for it in page["items"]] == [f"shop-{n}" for n in range(119, 59, -1)]
    assert runs(**hour, order="place", limit=1)["items"][0]["run_id"] == "shop-60"
    assert [it["run_id"] for it in runs(search=" PAYROLL is ", success=False)["items"]] == ["payroll-failed"]
    assert runs(experiment="shop-trial")["total"] == 400
    assert runs(slot="default", agent="shop", first_place=5, last_place=7, failed_tool="x")["total"] == 0
    assert runs(slot="default", agent="shop", first_place=5, last_place=7)["total"] == 3
    kinds = ["experiment_won", "task_quarantined"]
    decisions = server.get("/api/list_decisions", params={"kinds": kinds}, auth=("", server.operator)).json()["data"]
    assert sorted(it["kind"] for it in decisions["items"]) == sorted(kinds * 2)
    assert runs(search="' OR 1 --")["total"] == 0


def test_an_answer_from_a_lagging_store_says_so(monkeypatch):
    monkeypatch.setattr("strop_streams.embedded.store.EmbeddedStore.follow", lambda _, stop: stop.wait())
    monkeypatch.setattr("strop.server.scheduler.watch", lambda _, stop: None)
    with serving() as server:
        server.post("/v1/events", json=[{"agent": "a", "success": True}] * 3)
        with monkeypatch.context() as patch:
            patch.setattr("strop.app.core.session._SHORT_BACKLOG", 2)
            answer, missing = server.get("/api/list_runs").json(), server.get("/api/list_runs?agent=a").json()
        assert (answer["events_behind"], answer["data"]["total"], "lags: 3 events" in answer["notices"][0]) == (
            3,
            0,
            True,
        )
        assert (missing["kind"], "lags: 3 events" in missing["detail"]) == ("not_found", True)
        answer = server.get("/api/list_runs").json()
        assert (answer["events_behind"], answer["data"]["total"], answer["notices"]) == (0, 3, [])


def test_no_request_breaks_the_server_or_its_description(server):
    """STROP_TEST_EXAMPLES=100 fuzzes for longer."""
    schema = schemathesis.openapi.from_url(f"{server.url}/openapi.json")
    checks = [
        schemathesis.checks.not_a_server_error,
        status_code_conformance,
        content_type_conformance,
        response_schema_conformance,
    ]
    described = {path for path in schema.raw_schema["paths"] if path.startswith("/api/")}
    assert described == {f"/api/{name}" for name in operations()}
    examples = int(os.environ.get("STROP_TEST_EXAMPLES", 3))
    for operation in (it.ok() for it in schema.get_all_operations()):
        if operation.path not in described or (examples < 10 and operation.path.removeprefix("/api/") in SLOW):
            continue
        valid, invalid = (operation.as_strategy(generation_mode=it) for it in schemathesis.GenerationMode)

        @settings(max_examples=examples, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(valid | invalid)
        def fuzz(case):
            # The HTTP parser refuses an address of over 64 KiB, in plain text.
            assume(len(ascii(case.query)) < 10_000)
            # A made-up agent would stop most requests at the first check.
            for fields in (case.query, case.body):
                if isinstance(fields, dict) and isinstance(fields.get("agent"), str):
                    fields["agent"] = "shop"
            case.call_and_validate(headers={"Authorization": f"Bearer {server.operator}"}, checks=checks, timeout=60)

        fuzz()
