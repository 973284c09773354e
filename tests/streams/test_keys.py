import os

POLICY = {"type": "policy_set", "agent": "a"}


def new_key(cluster):
    return dict(line.split("=") for line in cluster.output("keys", "create").split()).values()


def test_a_key_steers_only_between_being_added_and_retired(cluster, monkeypatch):
    def set_sample(key, sample):
        monkeypatch.setenv("STROP_OPERATOR_KEY", key)
        return cluster.call("ingest", "--operator", cluster.write([POLICY | {"min_sample": sample}]))

    worker = cluster.start_worker()
    first, (second, second_public) = os.environ["STROP_OPERATOR_KEY"], new_key(cluster)
    assert "not an operator's" in set_sample(second, 11).err
    assert "not an operator's" in cluster.call("keys", "add", "intruder", second_public).err

    assert set_sample(first, 12).code == 0
    cluster.output("keys", "add", "night-shift", second_public)
    assert "cannot retire itself" in cluster.call("keys", "retire", "first").err
    assert set_sample(second, 11).code == 0
    cluster.output("keys", "retire", "first")
    # The keys outlive a snapshot.
    worker.terminate()
    assert worker.wait() == 0
    cluster.start_worker()
    refused = set_sample(first, 13)
    assert (refused.code, "retired key 'first'" in refused.err) == (1, True)

    samples = cluster.sql("SELECT JSONExtractInt(body, 'min_sample') AS n FROM events ORDER BY place")
    assert samples == [{"n": 12}, {"n": 11}]
    assert [(key["name"], bool(key["retired"])) for key in cluster.json("keys", "list")] == [
        ("first", True),
        ("night-shift", False),
    ]
    assert cluster.call("replay", "--verify").code == 0
    assert "not a current operator's key" in cluster.call("doctor").out

    monkeypatch.setenv("STROP_OPERATOR_PUBLIC_KEY", second_public)
    assert "must stay the key that this store began with" in cluster.call("worker").err


def test_keys_are_refused_on_the_embedded_store(strop):
    assert strop.call("keys", "list")[::2] == (
        2,
        "strop: keys are for Kafka: the embedded store trusts whoever can write its folder\n",
    )
