import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_http_agent_reports_runs_and_hears_a_decision(server, monkeypatch, capsys):
    monkeypatch.setenv("STROP_URL", server.url)
    monkeypatch.setenv("STROP_TOKEN", server.token("reporter"))
    runpy.run_path(str(EXAMPLES / "http/agent.py"))
    receipt, decision, *_ = capsys.readouterr().out.splitlines()
    assert (receipt, decision.split(":")[0]) == ("{'accepted': 30, 'rejected': []}", "pattern_detected")


def test_the_opentelemetry_examples_give_runs(server, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.url)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", f"Authorization=Bearer%20{server.token('reporter')}")
    for name in ("own_spans", "pydantic_ai_agent"):
        runpy.run_path(str(EXAMPLES / f"opentelemetry/{name}.py"))
    query = "SELECT agent, uniqExact(task), sum(success), min(tokens) > 0, max(score) FROM runs GROUP BY 1 ORDER BY 1"
    assert [list(row.values()) for row in server.sql(query)] == [["orders", 8, 6, 1, None], ["support", 1, 1, 1, 0.9]]
