"""One contract for both logs."""

import os
import sqlite3
import threading
from contextlib import closing

import pytest
from confluent_kafka import Producer

from strop_streams.embedded.log import SqliteLog
from strop_streams.kafka.log import KafkaLog
from strop_streams.settings import Settings
from tests.support.decisions import decision


@pytest.fixture(params=["embedded", pytest.param("kafka", marks=pytest.mark.kafka)])
def log(request, embedded_home):
    if request.param == "kafka":
        request.getfixturevalue("cluster")
    with closing(KafkaLog(Settings.from_environment()) if request.param == "kafka" else SqliteLog(embedded_home)) as it:
        yield it


def read(log, start, **options):
    pages = list(log.read_decisions(start, **options))
    return [each.decision_id for page, _ in pages for each in page], pages[-1][1] if pages else start


def append_junk(log):
    settings = Settings.from_environment()
    if isinstance(log, KafkaLog):
        producer = Producer({"bootstrap.servers": os.environ["STROP_KAFKA"], "partitioner": "murmur2_random"})
        producer.produce(settings.decisions_topic, b"junk", b"a")
        producer.produce(settings.decisions_topic, None, b"a")
        assert producer.flush(30) == 0
    else:
        with closing(sqlite3.connect(settings.home / "log.sqlite")) as db, db:
            db.execute("""INSERT INTO decisions VALUES (NULL, 'x', 'junk'), (NULL, 'y', '{"agent": "a"}')""")


def test_one_agents_decisions_are_read_on_from_a_position(log):
    log.append_decisions([decision(seq, agent) for seq in (1, 2) for agent in "abcdefgh"])
    ids, position = read(log, {}, agent="a")
    assert ids == ["a-1", "a-2"]
    log.append_decisions([decision(3, agent) for agent in "abcdefgh"])
    assert read(log, position, agent="a")[0] == ["a-3"]
    assert len(read(log, {})[0]) == 24


@pytest.mark.parametrize("agent", ["a", None])
def test_a_reader_can_wait_for_the_next_decision(log, agent):
    assert read(log, {}, agent=agent, wait=0.05)[0] == []
    position = {}
    for seq in (1, 2):
        later = threading.Timer(0.1, log.append_decisions, [[decision(seq)]])
        later.start()
        ids, position = read(log, position, agent=agent, wait=60)
        later.join()
        assert ids == [f"a-{seq}"]


def test_a_record_that_is_no_decision_is_skipped_with_a_warning(log, caplog):
    log.append_decisions([decision(1)])
    append_junk(log)
    log.append_decisions([decision(2)])
    assert read(log, {})[0] == ["a-1", "a-2"]
    assert caplog.text.count("is not a decision") == 2
    assert read(log, {}, agent="a")[0] == ["a-1", "a-2"]
