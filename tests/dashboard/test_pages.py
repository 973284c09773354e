"""What the pages say about a full store."""

from urllib.parse import urlsplit

import pytest

from strop.server.dashboard.routes import PAGES
from strop.server.dashboard.visit import Visit, url
from strop_schemas.errors import Unreachable
from tests.dashboard.scene import (
    AGENT,
    NEW,
    PROPOSING,
    addresses,
    found_in,
    marked,
    send,
    served_scene,
    text_of,
)
from tests.support.trials import AUTO_APPLY, Loop, started

pytestmark = pytest.mark.xdist_group("pages")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with served_scene(tmp_path_factory.mktemp("home")) as served:
        yield served


def run_ids(response):
    return found_in(response, r'href="/runs\?agent=[^&"]*&amp;run_id=[^&"]*">([^<]*)</a>')


def test_each_kind_of_link_on_each_page_leads_somewhere(server):
    links = {link for address in addresses(server) for link in found_in(server.get(address), r'href="(/[^"]*)"')}
    kinds = {(urlsplit(link).path, link.count("=")): link for link in sorted(links)}
    assert {path for path, _ in kinds} >= {*PAGES, "/act"}
    assert [link for link in kinds.values() if server.get(link).status_code != 200] == []


def test_every_kind_of_decision_is_explained(server):
    rows = server.sql(
        "SELECT decision_id, kind, events_hash FROM decisions ARRAY JOIN "
        "[JSONExtractString(evidence, 'events_hash')] AS events_hash LIMIT 1 BY kind"
    )
    assert len(rows) >= 10
    for row in rows:
        assert row["events_hash"] in text_of(server.get(url("/decision", id=row["decision_id"][:12]))), row["kind"]


def test_the_fleet_puts_what_needs_a_person_first_and_weighs_its_agents(server):
    text = text_of(server.get("/"))
    agents = server.sql("SELECT recent_runs, recent_success_rate FROM agents")
    success = sum(it["recent_runs"] * it["recent_success_rate"] for it in agents) / sum(
        it["recent_runs"] for it in agents
    )
    assert f"Recent success {success:.1%}" in text
    assert text.index(f"{NEW} awaits approval") < text.index("new failure pattern") < text.index("Success over time")


def test_an_experiment_shows_its_gate_and_the_pattern_that_it_removes(server):
    response = server.get(url("/experiment", agent=AGENT, name=PROPOSING))
    assert found_in(response, r'aria-label="Not met">.</span>\s*<span class="meaning">([^<]*)') == ["Auto-apply is on"]
    assert f"{NEW} removes" in text_of(response)


def test_a_suggested_lesson_waits_on_the_fleet_and_on_its_agent(server):
    assert "1 lesson to approve or reject" in text_of(server.get("/"))
    assert f"proposed {marked('advice')}" in text_of(server.get(url("/agent", agent=AGENT)))


def test_convergence_lists_agents_once_there_are_several(server):
    runs = [(revision, f"task {number}") for revision in ("first", "second") for number in range(20)]
    send(server, [{"agent": "second", "revision": it, "task": task, "success": it == "second"} for it, task in runs])
    assert "second at second improving 2 Keep going" in text_of(server.get("/convergence"))
    assert "20 fixed" in text_of(server.get("/convergence?agent=second"))


def test_a_learned_table_is_on_its_agent_its_experiments_and_each_of_their_decisions(server):
    loop = Loop(AUTO_APPLY, started("large", "small", goal="cost", per=["topic"]))
    topics = {"context": lambda: {"topic": loop.rng.choice(["chat", "law"])}}

    def rates(context):
        return {"large": 0.96, "small": 0.99 if context["topic"] == "chat" else 0.6}

    loop.follow(5000, rates, 250, **topics, cost_usd=loop.priced(large=0.03, small=0.01))
    send(server, [event | {"agent": "routed"} for event in loop.events])
    for address in ("/agent?agent=routed", *(url("/experiment", agent="routed", name=it) for it in ("e", "e-table-1"))):
        text = text_of(server.get(address))
        assert "topic is chat small" in text and "for each 1,000 runs" in text, address
    for row in server.sql("SELECT decision_id, kind FROM decisions WHERE agent = 'routed' LIMIT 1 BY kind"):
        text = text_of(server.get(url("/decision", id=row["decision_id"])))
        assert row["kind"] != "strategy_applied" or "topic is chat small" in text


def test_pages_of_runs_neither_skip_nor_repeat(server):
    seen, links = [], [url("/runs", agent="text-to-sql", strategy="claude-3.7-sonnet")]
    while links:
        response = server.get(links[0])
        seen += run_ids(response)
        links = found_in(response, r'rel="next" href="([^"]*)"')
    assert len(seen) == len(set(seen)) == 61


@pytest.mark.parametrize("path", ["/", "/experiments", "/flaky", "/quarantine", "/decisions", "/runs", "/rejected"])
def test_a_search_is_plain_text_in_any_case(server, path):
    assert "Nothing matches" not in text_of(server.get(url(path, q="<IMG Class=Planted")))
    assert "Nothing matches" in text_of(server.get(url(path, q="%' OR 1 -- é")))


@pytest.mark.parametrize("value", ["-1", "9" * 30, "999999999", "\0\n\\"])
def test_filters_that_make_no_sense_break_no_page(server, value):
    names = ("page", "attention", "since", "range", "first_place", "sort", "outcome", "kind", "q", "trend")
    for path in ("/", "/patterns", "/decisions", "/runs"):
        assert server.get(url(path, **dict.fromkeys(names, value))).status_code == 200, path


@pytest.mark.parametrize("path", ["/agent", "/experiment", "/pattern", "/decision"])
def test_a_missing_item_gets_a_page_that_names_it(server, path):
    response = server.get(url(path, agent=AGENT[1:], name="<b>", id="<b>"))
    assert response.status_code == 404
    assert "Go to the fleet" in response.text
    assert "<img class" not in response.text
    assert "<b>" not in response.text


def test_an_unreachable_store_gets_a_page_that_says_what_to_do(server, monkeypatch):
    def database():
        raise Unreachable("ClickHouse at db:8123 does not answer")

    monkeypatch.setattr(server.store, "database", database)
    for path in PAGES:
        response = server.get(path)
        assert response.status_code == 503
        assert "db:8123 does not answer" in response.text
        assert "strop doctor" in response.text


def test_pages_need_the_role_of_viewer(server):
    reporter = server.bearer("reporter")
    for response in (server.get(path, headers=reporter) for path in PAGES):
        assert response.status_code == 403
        assert "needs a token with the role viewer" in response.text
        assert 'name="token"' in response.text
    assert server.get("/", auth=("anyone", server.token("viewer"))).status_code == 200


def test_a_token_for_some_agents_shows_no_other_on_any_page(server):
    confined = server.bearer("viewer", "confined", ["text-*"])
    for address in addresses(server):
        response = server.get(address, headers=confined)
        assert response.status_code in (200, 403, 404), address
        assert response.status_code == 403 or "planted" not in response.text, address
    assert "text-to-sql" in text_of(server.get("/", headers=confined))


def test_a_page_asks_again_if_a_decision_falls_between_its_questions(server, monkeypatch):
    ask, pending = Visit.ask, [{"type": "policy_set", "agent": "between", "auto_apply": True}]

    def ask_and_decide(visit, operation, **fields):
        answer = ask(visit, operation, **fields)
        if operation.name == "list_agents" and pending:
            send(server, [pending.pop()])
        return answer

    monkeypatch.setattr(Visit, "ask", ask_and_decide)
    assert "Nothing matches" not in text_of(server.get("/?q=between"))


def test_control_characters_are_spelled_out_and_their_agent_still_opens(server):
    send(server, [{"agent": "line\nbreak\0\u202e", "success": True}])
    link = found_in(server.get("/?q=break"), r'href="(/agent[^"]*)"')[-1]
    assert "line break\\x00\\u202e" in text_of(server.get(link))
