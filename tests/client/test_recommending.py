from strop import Client
from tests.support.cluster import wait_until
from tests.support.ordinary import BY_TIER, ordinary


def test_a_client_follows_the_recommendation_for_its_context(strop, client):
    assert client.recommend({"paid": True}, default="mine").strategy == "mine"
    strop.ingest([run | {"context": {"paid": run["context"]["tier"] == "pro"}} for run in ordinary(2500, BY_TIER)])
    wait_until(lambda: client.recommend({"paid": True}).strategy == "b")
    assert client.recommend({"paid": False}).strategy == client.recommend().strategy == "a"
    assert client.recommend(slot="other", default="mine").strategy == "mine"
    assert Client("a", context={"paid": True}).recommend().context_value == "true"
