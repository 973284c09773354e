"""The dashboard in real Chromium."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from strop.server.dashboard.routes import PAGES
from tests.dashboard.scene import AGENT, MARKUP, PHONE, addresses, marked, pass_time, send, served_scene

pytestmark = pytest.mark.xdist_group("browser")

HAS_INK = """canvas => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean)"""


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    with served_scene(tmp_path_factory.mktemp("home")) as served:
        yield served


def test_every_page_shows_markup_as_text_draws_its_charts_and_fits_a_phone(page, server):
    charts, walk = 0, addresses(server)
    assert {urlsplit(address).path for address in walk} == {*PAGES, "/act"}
    for address in walk:
        page.set_viewport_size(PHONE)
        assert page.goto(address).ok
        page.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")
        assert MARKUP in page.inner_text("main"), address
        assert not page.locator(".planted").count(), address
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], address
        assert not page.locator("svg:not([aria-label]), .plot:not([aria-label])").count(), address
        for chart in page.locator(".chart").all():
            chart.locator(".u-over").hover()
            assert chart.locator("canvas").evaluate(HAS_INK), address
            assert chart.locator("tbody tr").count(), address
            assert not page.locator(".planted").count(), address
            charts += 1
    assert charts == 8


def test_the_example_data_leads_from_the_fleet_to_a_failed_run(page):
    page.goto("/")
    row = page.get_by_role("row").filter(has_text="text-to-sql")
    expect(row).to_contain_text("88.5%")
    row.get_by_role("link").click()
    expect(page.get_by_role("region", name="Ranking")).to_contain_text("claude-3.7-sonnet")
    page.get_by_role("link", name="Patterns", exact=True).click()
    page.locator("tbody a.mono").first.click()
    page.get_by_role("link", name="runs with this pattern").click()
    page.locator(".record summary").first.click()
    expect(page.locator(".record[open] pre")).to_contain_text("error")
    assert page.locator(".record .badge.bad").count() == page.locator(".record").count()


def test_dark_mode_changes_the_page_and_its_charts(page):
    def looks():
        return page.evaluate("[getComputedStyle(document.body).color, document.querySelector('canvas').toDataURL()]")

    page.goto("/agent?agent=text-to-sql")
    canvas, light = page.query_selector("canvas"), looks()
    page.emulate_media(color_scheme="dark")
    canvas.wait_for_element_state("hidden")
    assert all(before != after for before, after in zip(light, looks(), strict=True))


def test_the_keyboard_alone_filters_opens_and_reaches_an_action(page, server):
    page.goto("/runs")
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to the content")).to_be_focused()
    page.keyboard.press("/")
    page.keyboard.type("sonnet/pipe_0")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert page.url == f"{server.url}/runs?q=sonnet%2Fpipe_0#filters"

    def tab_to(selector):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus-visible").count():
                return page.keyboard.press("Enter")
        raise AssertionError(f"Tab does not reach {selector}")

    tab_to("summary")
    with page.expect_navigation():
        tab_to("a[href^='/act']")
    expect(page.locator("#confirm")).to_contain_text(
        "pipe_09.pipe counts as a success now, and will count as a failure"
    )


def test_filters_live_in_the_url(page):
    page.goto("/runs")
    page.get_by_role("textbox", name="Agent").fill(AGENT)
    page.get_by_role("textbox", name="Task").fill(marked("fixed"))
    page.get_by_label("Outcome").select_option("failed")
    with page.expect_navigation():
        page.get_by_role("button", name="Apply").click()
    address = page.url
    page.get_by_role("link", name="Clear").click()
    expect(page.locator(".record")).to_have_count(25)
    page.goto(address)
    expect(page.locator(".record")).to_have_count(8)
    expect(page.get_by_role("textbox", name="Task")).to_have_value(marked("fixed"))
    expect(page.get_by_label("Outcome")).to_have_value("failed")


def test_an_update_keeps_focus_scroll_open_details_and_typing(page, server):
    send(server, [{"agent": "growing", "success": True, "task": f"task {number}"} for number in range(20)])
    page.goto("/runs?agent=growing")
    page.keyboard.press("/")
    page.keyboard.type("half typ")
    summary = page.locator("summary", has_text="task 4")
    summary.click()
    page.evaluate("scrollTo(0, 400)")
    top = summary.bounding_box()["y"]
    send(server, [{"agent": "growing", "success": False, "task": "the newest"}])
    pass_time(page)
    expect(page.locator("summary").first).to_contain_text("the newest")
    expect(summary).to_be_focused()
    expect(page.locator("details[open]")).to_contain_text("task 4")
    expect(page.get_by_label("Search")).to_have_value("half typ")
    assert summary.bounding_box()["y"] == pytest.approx(top, abs=1)


def test_a_missing_agent_appears_and_its_chart_follows_its_runs(page, server):
    assert page.goto("/agent?agent=late").status == 404
    page.complaints.clear()
    send(server, [{"agent": "late", "success": number % 3 > 0} for number in range(50)])
    pass_time(page)
    expect(page.get_by_role("heading", level=1)).to_have_text("late")
    picture = page.locator("canvas").evaluate("it => it.toDataURL()")
    send(server, [{"agent": "late", "success": False} for _ in range(50)])
    pass_time(page)
    expect(page.locator(".tile .value").first).to_have_text("100")
    assert page.locator("canvas").evaluate("it => it.toDataURL()") != picture


def test_no_updates_while_paused_or_hidden(page):
    def set_hidden(hidden):
        page.evaluate(f"Object.defineProperty(document, 'hidden', {{value: {hidden}, configurable: true}})")
        page.dispatch_event("body", "visibilitychange")
        pass_time(page)

    page.goto("/decisions")
    page.get_by_role("button", name="Live").click()
    pass_time(page)
    set_hidden("true")
    page.get_by_role("button", name="Paused").click()
    pass_time(page)
    assert page.evaluate("fetches") == 0
    set_hidden("false")
    assert page.evaluate("fetches") > 0


def test_a_failed_update_says_so_and_keeps_the_content(page):
    page.goto("/decisions")
    content = page.inner_text("main")
    page.context.set_offline(True)
    pass_time(page)
    expect(page.locator("#trouble")).to_contain_text("the server does not answer")
    assert page.inner_text("main") == content
    page.complaints.clear()
    page.context.set_offline(False)
    pass_time(page)
    expect(page.locator("#trouble")).to_be_empty()


def test_a_page_of_another_origin_can_neither_read_nor_post(page, server, tmp_path):
    (tmp_path / "index.html").write_text("<!doctype html><title>Another site</title>")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as other:
        threading.Thread(target=other.serve_forever, args=(0.05,), daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        other.shutdown()
    read = "address => fetch(address).then(it => it.text(), () => 'refused')"
    post = """address => fetch(address, {
        method: "POST", mode: "no-cors", body: JSON.stringify({agent: "from elsewhere", success: true})
    }).catch(() => {}).then(() => {})"""
    frame = """address => new Promise(done => {
        document.body.append(Object.assign(document.createElement("iframe"), {src: address, onload: () => done()}))
    })"""
    refusals = 'strop_http_requests_total{route="other",status="403"}'
    before = server.metric(refusals)
    assert page.evaluate(read, f"{server.url}/runs") == "refused"
    page.evaluate(post, f"{server.url}/v1/events")
    page.evaluate(frame, f"{server.url}/runs")
    assert "text-to-sql" not in page.frames[1].content()
    assert server.metric(refusals) == before + 3
    assert not server.sql("SELECT 1 FROM runs WHERE agent = 'from elsewhere'")
    page.complaints.clear()
