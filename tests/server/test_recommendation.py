from tests.support.cluster import wait_until
from tests.support.ordinary import BY_TIER, ordinary


def test_the_answer_follows_the_decisions(lazy_server):
    def ask(**parameters):
        reply = lazy_server.get("/v1/recommendation", params={"agent": "a", "default": "mine"} | parameters)
        return reply.raise_for_status().json()

    assert (ask()["strategy"], ask()["baseline"]) == ("mine", None)
    lazy_server.post("/v1/events", json=ordinary(2500, BY_TIER, agent="a")).raise_for_status()
    lazy_server.store.learn()
    wait_until(lambda: ask(context=["region=eu", "tier=pro"])["strategy"] == "b")
    assert (ask(context="tier=free")["strategy"], ask()["context_key"]) == ("a", None)
    assert ask(slot="other")["strategy"] == ask(agent="other")["strategy"] == "mine"
    refusal = lazy_server.get("/v1/recommendation", params={"agent": "a", "context": "pro"})
    assert refusal.status_code == 400
    assert "KEY=VALUE" in refusal.json()["detail"]
