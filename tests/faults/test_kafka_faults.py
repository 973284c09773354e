"""On a broker of their own, since they stop it."""

import random

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions

from infra.stack import running_stack
from strop_streams.store import open_store
from tests.faults import faults
from tests.faults.scenes import EmbeddedScene, KafkaScene
from tests.support.cluster import administer, set_on_topic

pytestmark = [pytest.mark.kafka, pytest.mark.xdist_group("faults")]


@pytest.fixture(scope="module")
def stack():
    with running_stack() as stack:
        yield stack


@pytest.fixture
def scene(tmp_path, stack):
    with KafkaScene(tmp_path, random.Random(1), stack) as scene:
        scene.add_worker()
        yield scene


def test_workers_that_crash_freeze_come_and_go_lose_nothing(scene):
    faults.worker_killed_in_commit(scene, ("states", "after"))
    faults.scaled_up_and_down(scene)
    faults.worker_frozen(scene)
    faults.kafka_snapshot_corrupted(scene)
    scene.assert_equals_a_clean_run()
    assert "folding its log again" in scene.output.read_text()


def test_a_worker_outlasts_its_servers_and_garbage(scene):
    if scene.stack.clickhouse:
        faults.clickhouse_away(scene, seconds=3)
    faults.broker_restarted(scene)
    bad = faults.garbage(scene)
    scene.assert_equals_a_clean_run()
    assert scene.workers[0].poll() is None
    with open_store(scene.settings) as store:
        assert store.query("SELECT count() AS n FROM rejected_events") == [{"n": bad}]


def test_more_partitions_are_refused_and_the_way_out_works(scene, tmp_path):
    scene.wait_for_workers()
    scene.settle()
    for topic in (scene.settings.events_topic, scene.settings.decisions_topic):
        administer(scene.settings, "create_partitions", NewPartitions(topic, 7))
    assert scene.workers[0].wait(60) == scene.start("worker").wait() == 2
    assert scene.output.read_text().count("had 4 partitions and now has 7") == 2

    scene.feed()
    scene.environment["STROP_ORIGINAL_PARTITIONS"] = "4"
    with (tmp_path / "export.jsonl").open("wb") as export:
        assert scene.start("export", stdout=export).wait() == 0
    (tmp_path / "moved").mkdir()
    with EmbeddedScene(tmp_path / "moved", scene.rng) as moved:
        moved.events = scene.events
        assert moved.ingest(tmp_path / "export.jsonl").wait() == 0
        moved.assert_equals_a_clean_run()


def test_deleted_history_and_topics_that_would_delete_it_are_refused(scene):
    topic = scene.settings.events_topic
    scene.wait_for_workers()
    assert scene.start("doctor").wait() == 0
    scene.stop_worker(scene.workers[0])
    scene.feed()
    administer(scene.settings, "delete_records", TopicPartition(topic, 0, -1))
    for command, code in [("worker", 2), ("export", 2), ("doctor", 1)]:
        scene.output.write_text("")
        assert scene.start(command).wait(60) == code
        assert f"were deleted from {topic}" in scene.output.read_text()

    set_on_topic(scene.settings, topic, "cleanup.policy", "compact")
    code, printed = scene.run("worker")
    assert (code, "cleanup.policy=compact" in printed) == (2, True)


def test_a_topic_that_lost_its_newest_records_is_refused_until_a_rebuild(scene):
    faults.topic_cut(scene, "running")
    scene.assert_equals_a_clean_run()
