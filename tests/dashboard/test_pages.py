"""What the pages say about a full store."""

from urllib.parse import urlsplit

import pytest

from strop.server.dashboard.routes import PAGES
from strop.server.dashboard.visit import url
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

pytestmark = pytest.mark.xdist_group("pages")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with served_scene(tmp_path_factory.mktemp("home")) as served:
        yield served


def run_ids(response):
    return found_in(response, r'href="/runs\?agent=[^&"]*&amp;run_id=[^&"]*(?:&amp;near=\d+)?">(?!Latest)([^<]*)</a>')


def test_each_kind_of_link_on_each_page_leads_somewhere(server):
    links = {link for address in addresses(server) for link in found_in(server.get(address), r'href="(/[^"]*)"')}
    kinds = {(urlsplit(link).path, link.count("=")): link for link in sorted(links)}
    assert {path for path, _ in kinds} >= set(PAGES)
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
    assert text.index(f"{NEW} awaits approval") < text.index("new failure pattern") < text.index("Over its runs")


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
    assert "second at second improving 1 20 0 Keep going" in text_of(server.get("/convergence"))
    assert "20 fixed" in text_of(server.get("/convergence?agent=second"))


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
    names = ("page", "attention", "older", "near", "sort", "outcome", "kind", "q", "trend", "history")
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
    assert {server.get(path, headers=reporter).status_code for path in PAGES} == {403}
    assert server.get("/", auth=("anyone", server.token("viewer"))).status_code == 200


def test_control_characters_are_spelled_out_and_their_agent_still_opens(server):
    send(server, [{"agent": "line\nbreak\0\u202e", "success": True}])
    link = found_in(server.get("/?q=break"), r'href="(/agent[^"]*)"')[-1]
    assert "line break\\x00\\u202e" in text_of(server.get(link))


class TestInALongLog:
    @pytest.fixture(autouse=True)
    def short_window(self, monkeypatch):
        monkeypatch.setattr("strop.server.dashboard.window.WINDOW_EVENTS", 100)

    def test_older_stretches_reach_every_run_once(self, server):
        seen, links = [], [url("/runs", agent="text-to-sql", outcome="failed")]
        while links:
            response = server.get(links[0])
            assert "a stretch of 100 events" in text_of(response)
            seen += run_ids(response)
            links = found_in(response, r'href="([^"]*)">Older')
        assert len(seen) == len(set(seen)) == 28

    def test_a_search_offers_the_whole_log(self, server):
        response = server.get(url("/runs", q="sonnet/pipe_01"))
        assert not run_ids(response)
        (link,) = found_in(response, r'href="([^"]*)">Read the whole log')
        assert run_ids(server.get(link)) == ["claude-3.7-sonnet/pipe_01.pipe"]

    def test_an_old_decision_finds_its_own_runs(self, server):
        (row,) = server.sql("SELECT decision_id, run_id FROM decisions WHERE kind = 'strategy_applied'")
        response = server.get(url("/decision", id=row["decision_id"]))
        assert run_ids(response)[:2] == [row["run_id"]] * 2
        assert run_ids(server.get(found_in(response, r'href="(/runs[^"]*run_id[^"]*)"')[0])) == [row["run_id"]]

    @pytest.mark.parametrize("older", [0, 1])
    def test_a_pattern_stops_even_if_its_agent_is_silent_in_the_stretch(self, server, older):
        name = f"silent {older}"
        send(
            server,
            [{"agent": name, "success": number >= 20, "error": f"The well {older} ran dry"} for number in range(400)],
        )
        send(server, [{"agent": "busy", "success": True}] * 250)
        assert f"The well {older} ran dry" in text_of(server.get(url("/patterns", trend="stopped", older=older)))

    def test_a_strip_holds_the_stretch_only(self, server):
        def runs_in_strip(**more):
            response = server.get(url("/flaky", agent=AGENT, q=marked("flaky"), **more))
            return int(found_in(response, r"of the last (\d+) runs failed")[0])

        assert runs_in_strip() == 12
        assert runs_in_strip(history="all") == 24
