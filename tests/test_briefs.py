from random import Random

from strop import Client
from strop.client.briefs import Briefs
from strop_schemas.lessons import LessonState
from tests.support.server import serving


def test_briefs_keep_to_scope_and_budget_and_draw_canaries_at_their_share():
    briefs, rng = Briefs(), Random(1)
    for n in range(30):
        briefs.put(LessonState(f"a{n}", "fact", "x" * 100, "operator", approved=True, status="active", trust=n / 30), 2)
    briefs.put(LessonState("a29", "fact", "stale", "operator", status="retired"), 1)
    briefs.put(LessonState("other", "fact", "x", "operator", task="u", status="active"), 1)
    briefs.put(
        LessonState("c", "caution", "Care.", "pattern", 'say "hi"', status="canary", share=0.25, approved=True), 1
    )
    drawn = [briefs.brief("t", budget=480, rng=rng) for _ in range(2000)]
    assert max(len(it.text) for it in drawn) <= 500
    assert {tuple(sorted(it.lessons + it.withheld_lessons)) for it in drawn} == {("a27", "a28", "a29", "c")}
    assert 430 < sum('instruction): "say \\"hi\\""' in it.text for it in drawn) < 570


def test_an_operator_steers_the_brief(strop):
    (added,) = strop.json("lessons", "add", "Plan first.", "--agent", "a", "--context", "tier=pro")
    lesson, brief = added["subject"], ("brief", "--context", "tier=pro")
    assert ("Plan first." in strop.output(*brief), strop.output("brief")) == (True, "")
    assert "Plan first." in strop.output("lessons")
    assert "An operator approved it" in strop.output("lessons", "show", lesson[:6])
    strop.output("explain", added["decision_id"])
    for step, served in ((("rollback", 1), []), (("approve", lesson), [lesson]), (("reject", lesson), [])):
        strop.output("lessons", *step)
        assert strop.json(*brief)["lessons"] == served
    strop.output("lessons", "forget", lesson)
    assert strop.json("lessons", "list", "--all") == []
    assert strop.call("lessons", "show", lesson).code == 2


def test_the_client_reports_its_brief_and_proposes(strop):
    strop.output("lessons", "add", "Plan first.", "--agent", "a", "--task", "t")
    with Client("a", wait=60) as client:
        with client.run("t") as run:
            assert "Plan first." in run.brief().text
        client.propose_lesson("Then act.", "procedure", run_ids=[run.run_id])
    assert [(row["status"], row["given_runs"]) for row in strop.json("lessons")] == [("proposed", 0), ("active", 1)]
    assert "Then act." not in strop.output("brief", "--task", "t")


def test_over_http(strop):
    strop.output("lessons", "add", "Plan first.", "--agent", "a", "--task", "t")
    with serving() as server:
        assert "Plan first." in server.get("/v1/brief", params={"agent": "a", "task": "t"}).json()["text"]
        assert server.get("/v1/brief", params={"agent": "a"}).json()["lessons"] == []
        assert server.get("/v1/brief", params={"agent": "a", "context": "pro"}).status_code == 400


def test_the_command_shows_the_canaries_that_clients_get(strop):
    strop.output("lessons", "add", "Plan first.", "--agent", "a", "--canary", "--context", "user=kim@example.com")
    result = strop.call("brief", "--context", "user=kim@example.com")
    assert (result.out, "is a canary" in result.err) == ("Lessons from earlier runs:\n- Fact: Plan first.\n", True)
    assert strop.output("brief", "--context", "user=lee@example.com") == ""


def test_a_lesson_about_an_erased_customer_leaves_briefs(strop):
    added = [{"type": "lesson_added", "text": text} for text in ("Plan first.", "Ask Zanzibar for an order.")]
    strop.ingest([{"success": True, "context": {"customer": "Zanzibar"}}, *added])
    strop.output("erase", "--context", "customer=Zanzibar", "--yes")
    assert [item["text"] for item in strop.json("brief")["items"]] == ["Plan first."]
    assert strop.json("lessons", "--all")[-1]["reason"] == "some of its words were erased"
