"""Finding a problem and acting on it, in real Chromium, on each store. Each test has agents of its own."""

import json
import random
import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from strop.server.dashboard.visit import url
from strop.server.tokens import Tokens
from strop_schemas.events.rejection import Rejection
from tests.dashboard.scene import PHONE, pass_time, send, served_scene
from tests.support.trials import started

START = datetime(2026, 3, 1, tzinfo=UTC)
OUTAGE = "ConnectionError: the provider is down"


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(False, id="embedded", marks=pytest.mark.xdist_group("operating embedded")),
        pytest.param(True, id="kafka", marks=[pytest.mark.kafka, pytest.mark.xdist_group("operating on kafka")]),
    ],
)
def server(request, browser, tmp_path_factory):
    with served_scene(tmp_path_factory.mktemp("home"), list, on_kafka=request.param) as served:
        served.operator_token = served.token("operator", "ada")
        yield served


def sign_in(page, token):
    page.goto("/sign-in")
    page.get_by_label("Token", exact=True).fill(token)
    page.get_by_role("button", name="Sign in").click()


@pytest.fixture
def operator(page, server):
    sign_in(page, server.operator_token)
    return page


def runs(agent, count, rate, first=0, **fields):
    """A minute apart, with failures evenly spread."""
    for number in range(first, first + count):
        success = int((number + 1) * rate) > int(number * rate)
        time = (START + timedelta(minutes=number)).isoformat()
        yield {"agent": agent, "success": success, "timestamp": time, "error": None if success else OUTAGE} | fields


def trial(agent, rates, count=900, **design):
    rng = random.Random(1)
    yield started(*rates, agent=agent, **design)
    for number in range(count):
        strategy = rng.choice(list(rates))
        run = {"agent": agent, "success": rng.random() < rates[strategy], "strategy": strategy, "experiment": "e"}
        yield run | {"timestamp": (START + timedelta(minutes=number)).isoformat()}


def confirm(page, button, note=""):
    page.get_by_label("Note").fill(note)
    page.locator("#confirm").get_by_role("button", name=button).click()


def logged(server, agent, event_type):
    rows = server.sql(f"SELECT body FROM events WHERE agent = '{agent}' AND type = '{event_type}' ORDER BY place")
    return [(body["by"], body.get("note")) for body in (json.loads(row["body"]) for row in rows)]


def test_a_falling_agent_comes_first_with_its_time_until_its_level_is_accepted(operator, server):
    rng = random.Random(2)
    send(server, [{"agent": f"busy {n}", "success": rng.random() < 0.8} for n in range(28) for _ in range(700)])
    send(server, [*runs("falling", 400, 0.93), *runs("falling", 200, 0.55, 400)])
    operator.goto("/")
    first = operator.get_by_role("region", name="Agents").locator("tbody tr").first
    expect(first).to_contain_text(re.compile(r"falling\s+declining\s*since 1 Mar 2026, 06:.*last 600 runs", re.S))
    assert not operator.locator("tbody tr", has_text="busy").locator(".bad").count()
    first.get_by_role("link").click()
    expect(operator.locator(".chart .plot").first).to_have_attribute("aria-label", re.compile("by date"))
    operator.get_by_role("link", name="Accept the new level").click()
    confirm(operator, "Accept", "harder customers")
    assert logged(server, "falling", "regression_accepted") == [("ada", "harder customers")]
    operator.goto("/?q=falling")
    expect(operator.locator("tbody")).not_to_contain_text("declining")


def test_the_lesser_of_two_winners_is_approved_rolled_back_and_approved_again(operator, server):
    send(server, list(trial("winners", {"old": 0.3, "fair": 0.62, "best": 0.97})))
    operator.goto("/agent?agent=winners")
    waiting = operator.locator(".attention li", has_text="awaits approval")
    expect(waiting).to_have_text([re.compile("best awaits"), re.compile("fair awaits.*floor", re.S)])
    waiting.last.get_by_role("link", name="Approve").click()
    expect(operator.locator("#confirm")).to_contain_text(re.compile("fair replaces old.*floor", re.S))
    confirm(operator, "Approve", "it is cheaper")
    expect(operator.get_by_role("heading", level=1)).to_have_text("Strategy applied")
    operator.goto("/experiments?agent=winners")
    expect(operator.locator("tbody tr")).to_contain_text(re.compile(r"applied\s+fair\s+fair"))

    operator.goto("/experiment?agent=winners&name=e")
    operator.get_by_role("link", name="Roll back").click()
    confirm(operator, "Roll back")
    operator.goto("/experiment?agent=winners&name=e")
    expect(operator.locator("h1 .badge")).to_have_text("rolled back")
    expect(operator.locator("#serving")).to_contain_text("old serves")
    expect(operator.locator("main")).not_to_contain_text("of traffic")
    operator.get_by_role("link", name="Approve again").click()
    confirm(operator, "Approve")
    assert logged(server, "winners", "proposal_approved") == [("ada", "it is cheaper"), ("ada", None)]
    assert logged(server, "winners", "rollback_requested") == [("ada", None)]


def test_a_rollback_on_old_runs_needs_a_person_lists_its_cause_and_leaves_once_answered(operator, server):
    send(server, list(trial("guarded", {"old": 0.5, "new": 0.97}, 400)))
    operator.goto("/experiment?agent=guarded&name=e")
    operator.get_by_role("link", name="Approve").click()
    confirm(operator, "Approve")
    send(server, [*runs("guarded", 300, 0.97, 400, strategy="new"), *runs("guarded", 60, 0.1, 700, strategy="new")])
    operator.goto("/decisions?q=new")
    kinds = operator.locator(".timeline li", has_text="guarded").locator(".badge").all_inner_texts()
    assert kinds.index("strategy rolled back") < kinds.index("strategy applied")
    operator.goto("/agent?agent=guarded")
    operator.locator(".attention li", has=operator.locator(".badge", has_text="rollback")).get_by_role("link").click()
    expect(operator.locator("#runs .facts")).to_contain_text(OUTAGE)
    cited = operator.locator("#cited li")
    assert 5 < cited.count() <= 60
    assert cited.locator(".badge.bad").count() > 0.7 * cited.count()
    operator.locator("#evidence .facts a").first.click()
    expect(operator.get_by_role("heading", level=1)).to_have_text("Strategy applied")
    operator.goto("/experiment?agent=guarded&name=e")
    operator.get_by_role("link", name="Approve again").click()
    confirm(operator, "Approve")
    operator.goto("/agent?agent=guarded")
    expect(operator.locator(".attention .badge", has_text="rollback")).to_have_count(0)


def test_a_double_click_acts_once_and_a_stale_page_not_at_all(operator, server):
    send(server, list(trial("twice", {"old": 0.4, "new": 0.95}, 300)))
    operator.goto("/experiment?agent=twice&name=e")
    stale = operator.context.new_page()
    stale.goto(operator.get_by_role("link", name="Approve").get_attribute("href"))
    operator.get_by_role("link", name="Reject").click()
    post_twice = """form => Promise.all([1, 2].map(
        () => fetch(form.action, {method: "POST", body: new URLSearchParams(new FormData(form))}).then(it => it.url)
    ))"""
    (result,) = set(operator.locator("#confirm form").evaluate(post_twice))
    confirm(operator, "Reject")
    assert operator.url == result
    confirm(stale, "Approve")
    expect(stale.get_by_role("alert")).to_contain_text("no longer open")
    assert logged(server, "twice", "proposal_rejected") == [("ada", None)]
    assert not logged(server, "twice", "proposal_approved")


def test_an_experiment_is_started_ramped_and_stopped(operator, server):
    send(server, list(runs("ramping", 5, 1, strategy="old")))
    operator.goto("/agent?agent=ramping")
    operator.get_by_role("link", name="Start an experiment").click()
    expect(operator.get_by_label("Baseline")).to_have_value("old")
    for label, text in {"Name": "try ", "Challengers": "new", "Ramp": "5, lots"}.items():
        operator.get_by_role("textbox", name=label).fill(text)
    operator.get_by_role("button", name="Preview").click()
    expect(operator.get_by_role("alert")).to_contain_text("rising percentages")
    operator.get_by_label("Ramp").fill("5, 25%")
    operator.get_by_role("button", name="Preview").click()
    expect(operator.locator("#confirm")).to_contain_text("5% of runs, then 25%")
    confirm(operator, "Start")
    operator.get_by_role("link", name="the experiment").click()
    expect(operator.locator("#serving")).to_contain_text("stage 1 of 2")
    operator.get_by_role("link", name="Change the ramp").click()
    operator.get_by_label("Ramp").fill("40")
    operator.get_by_role("button", name="Preview").click()
    confirm(operator, "Change")
    operator.goto("/experiment?agent=ramping&name=try")
    expect(operator.locator("tbody th", has_text="new").first).to_contain_text("40% of traffic")
    operator.get_by_role("link", name="Stop").click()
    confirm(operator, "Stop", "enough")
    operator.goto("/experiments?agent=ramping")
    expect(operator.locator("tbody tr")).to_contain_text(re.compile(r"stopped\s+old"))
    assert logged(server, "ramping", "experiment_stopped") == [("ada", "enough")]


def test_an_experiment_in_a_second_slot_leads_to_its_runs(page, server):
    drawn = [[{"slot": "model", "strategy": "ab"[number % 2], "experiment": "e"}] for number in range(200)]
    events = [{"agent": "slots", "success": True, "strategy": "x", "other_slots": it} for it in drawn]
    send(server, [started(agent="slots", slot="model"), *events])
    page.goto("/experiment?agent=slots&name=e")
    page.get_by_role("link", name="This experiment's runs").click()
    expect(page.locator("#count")).to_have_text("200 runs")


def test_a_run_is_marked_and_a_lesson_approved(operator, server):
    lesson = {"type": "lesson_suggested", "agent": "taught", "text": "Dates are day first."}
    send(
        server,
        [{"agent": "taught", "success": False, "run_id": "r1", "cost_usd": 0.00002, "duration_ms": 1500}, lesson],
    )
    operator.set_viewport_size(PHONE)
    operator.goto(url("/runs", agent="taught ", run_id="r1 "))
    for figure in ("$0.00002", "1.5 s"):
        expect(operator.locator("summary").get_by_text(figure)).to_be_visible()
    operator.get_by_role("link", name="Mark").click()
    confirm(operator, "Mark")
    assert server.sql("SELECT success, mark FROM runs WHERE agent = 'taught'") == [
        {"success": True, "mark": "false-fail"}
    ]
    operator.goto("/agent?agent=taught")
    operator.locator("#lessons").get_by_role("link", name="Approve").click()
    expect(operator.locator("#confirm")).to_contain_text("Dates are day first.")
    confirm(operator, "Approve")
    assert logged(server, "taught", "lesson_approved") == [("ada", None)]


def test_tests_are_found_under_their_verdict_and_severity_and_one_is_released(operator, server):
    def outcomes(build):
        return {"lately": build < 58, "long ago": build >= 45 or build % 3 == 0, "flipping": build % 3 > 0}

    def built(build, task, success):
        run = {"agent": "ci", "task": task, "success": success, "revision": "main", "source": "ci"}
        return run | {"context": {"build": str(build)}, "error": None if success else "TimeoutError: too slow"}

    send(server, [built(build, *test) for build in range(60) for test in outcomes(build).items()])
    operator.goto("/flaky?agent=ci")
    expect(operator.locator("tbody tr", has_text="lately")).to_be_visible()
    for row in server.sql("SELECT task, verdict, severity FROM flaky_tasks WHERE agent = 'ci'"):
        operator.goto(url("/flaky", agent="ci", verdict=row["verdict"], severity=row["severity"]))
        expect(operator.locator("tbody tr", has_text=row["task"])).to_be_visible()
        assert row["task"] != "long ago" or row["severity"] in ("high", "critical")
    operator.goto("/quarantine?agent=ci")
    operator.locator("li", has_text="flipping").get_by_role("link", name="Release").click()
    confirm(operator, "Release")
    operator.goto("/quarantine?agent=ci")
    expect(operator.locator("main")).not_to_contain_text("flipping")


def test_patterns_sort_by_money_time_and_count_and_are_found_as_they_are_shown(page, server):
    kinds = {
        "KeyError: 'currency'": (30, 0.01, 10),
        "TimeoutError: no answer from the warehouse": (8, 0.02, 90_000),
        "Unknown tool: refund_all": (6, 2.0, 20),
    }
    failure = {"agent": "costly", "success": False}
    events = [
        failure | {"error": it, "cost_usd": cost, "duration_ms": ms}
        for it, (n, cost, ms) in kinds.items()
        for _ in range(n)
    ]
    send(server, [*events, failure])
    page.set_viewport_size(PHONE | {"height": 400})
    page.goto("/patterns?agent=costly")
    expect(page.get_by_role("region", name="Failures with no error text")).to_contain_text("costly")
    first = page.get_by_role("region", name="Patterns").locator("tbody tr").first
    for order, text in {"Count": "KeyError", "Time": "warehouse", "Money": "refund_all"}.items():
        page.get_by_role("link", name=order, exact=True).click()
        expect(first).to_contain_text(text)
        expect(page.locator("#filters")).to_be_in_viewport()
        expect(page.get_by_role("heading", level=1)).not_to_be_in_viewport()
    page.goto(url("/patterns", agent="costly", q=first.locator("td small").last.inner_text()))
    expect(first).to_contain_text("refund_all")


def test_convergence_shows_all_five_revisions_and_every_task_that_moved(page, server):
    passing = {"v1": 5, "v2": 35, "v3": 36, "v4": 37, "v5": 30}
    run = {"agent": "loop"}
    send(
        server,
        [run | {"revision": it, "task": f"t{n}", "success": n < passing[it]} for it in passing for n in range(40)],
    )
    page.goto("/convergence?agent=loop")
    expect(page.get_by_role("region", name="Revisions").locator("tbody th .name")).to_have_text(list(passing)[::-1])
    chart = json.loads(page.locator(".plot").last.get_attribute("data-chart"))
    assert chart["series"][0]["values"] == [count / 40 for count in passing.values()]
    page.get_by_text("30 fixed").click()
    page.get_by_role("link", name=re.compile(r"and \d+ more")).click()
    expect(page.locator("#tasks-that-moved tbody tr")).to_have_count(30)


def test_rejected_rows_are_listed_by_agent_and_counted_by_cause(page, server):
    rows = [{"agent": "only rejected", "success": f"value {number}"} for number in range(100)]
    causes = [f"success: Input should be a valid boolean, got '{row['success']}'" for row in rows]
    server.store.log.append(
        [Rejection.of(json.dumps(row).encode(), it, "test", it) for row, it in zip(rows, causes, strict=True)]
    )
    server.store.learn()
    page.goto(url("/rejected", agent="only rejected"))
    expect(page.get_by_role("region", name="Causes").locator("tbody td.n")).to_have_text(["100"])
    page.get_by_role("region", name="Causes").get_by_role("link").click()
    expect(page.locator("#pager-page")).to_contain_text("1 to 25 of 100")


def test_a_time_range_finds_old_runs_with_their_count(page, server):
    send(server, list(runs("old", 3_000, 0.9)))
    page.goto("/runs?agent=old")
    page.get_by_label("From").fill("2026-03-02")
    page.get_by_label("Before").fill("2026-03-03")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#count")).to_have_text("1,440 runs")


def test_an_update_that_must_wait_says_so(page, server):
    send(server, list(runs("held", 25, 1, task="first")))
    page.goto("/runs?agent=held")
    page.locator("h1").select_text()
    send(server, list(runs("held", 25, 1, 25, task="second")))
    pass_time(page)
    expect(page.locator("#trouble")).to_contain_text("text is selected")
    expect(page.locator("#live")).to_have_text("Paused")
    page.evaluate("getSelection().empty()")
    page.locator("summary").first.click()
    pass_time(page)
    expect(page.locator("#trouble")).to_contain_text("a row is open")
    page.locator("summary").first.click()
    pass_time(page)
    expect(page.locator("summary").first).to_contain_text("second")
    expect(page.locator("#live")).to_have_text("Live")


def test_only_an_operator_who_is_signed_in_here_can_act(page, server):
    send(server, [started(agent="kept")])
    stop = url("/act", do="stop", agent="kept", name="e")
    page.goto(stop)
    page.get_by_role("link", name="Sign in as an operator").click()
    page.get_by_label("Token", exact=True).fill(server.operator_token)
    page.get_by_role("button", name="Sign in").click()
    form = page.locator("#confirm form").evaluate("form => Object.fromEntries(new FormData(form))")
    cookie = {"cookie": "; ".join(f"{it['name']}={it['value']}" for it in page.context.cookies())}
    own = {"origin": server.url}
    for headers in (cookie | {"origin": "http://localhost:1"}, cookie, own, own | server.bearer("viewer", "looker")):
        assert server.post(stop, data=form, headers=headers).status_code == 403
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token", exact=True)).to_be_visible()
    assert server.post(stop, data=form, headers=cookie | own).status_code == 403
    assert not logged(server, "kept", "experiment_stopped")


def test_a_wrong_token_a_revoked_one_and_an_unknown_address_each_say_what_to_do(page, server):
    assert page.goto("/nowhere").status == 404
    expect(page.locator("main")).to_contain_text("There is no page at /nowhere")
    # As behind a proxy, where nobody reads without a token.
    page.context.set_extra_http_headers({"x-forwarded-for": "192.0.2.1"})
    send(server, [{"agent": "private", "success": True}])
    assert page.goto("/?q=private").status == 401
    for token, cause in {"wrong": "unknown", server.token("reporter", "robot"): "role viewer"}.items():
        sign_in(page, token)
        expect(page.get_by_role("alert")).to_contain_text(cause)
    sign_in(page, server.token("viewer", "leaver"))
    page.goto("/?q=private")
    expect(page.locator("tbody")).to_contain_text("private")
    Tokens(server.store.settings.home).revoke("leaver")
    pass_time(page)
    expect(page.get_by_role("alert")).to_contain_text("revoked")
    expect(page.locator("tbody")).to_have_count(0)
    page.complaints.clear()
