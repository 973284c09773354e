"""The faults. Each leaves its scene able to go on, with new traffic sent while it struck."""

import os
import resource
import signal
import sqlite3
import string
import subprocess
import time
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from strop_schemas.errors import StropError
from strop_schemas.json_codec import parse_fields
from strop_streams.embedded.log_file import LOG_NAME
from strop_streams.kafka.topics import MAX_BATCH_BYTES
from strop_streams.store import open_store
from tests.faults.crashing import SESSION_SECONDS, STEPS
from tests.faults.scenes import AGENTS, COUNT_RUNS, ERASED
from tests.support.cluster import produce, set_on_topic, wait_until
from tests.support.stores import contents

MOMENTS = [(step, moment) for step in STEPS for moment in ("before", "after")]
# A rebuild sends no decision.
REBUILD_MOMENTS = [it for it in MOMENTS if it[0] != "decisions"]


def ingest_killed_in_commit(scene, moment=None):
    path = scene.write(scene.next_piece())
    code = scene.ingest(path, crash=(*(moment or scene.rng.choice(MOMENTS)), 1)).wait()
    assert scene.ingest(path).wait() == 0
    return code


def ingest_killed_at_any_time(scene):
    path = scene.write([event for _ in range(4) for event in scene.next_piece()])
    process = scene.ingest(path)
    time.sleep(scene.rng.uniform(0.05, 1))
    process.kill()
    process.wait()
    assert scene.ingest(path).wait() == 0


def disk_full(scene):
    """No file may grow past a limit, which a process meets just as it meets a full disk."""
    path, limit = scene.write(scene.next_piece()), scene.rng.choice((1_000, 40_000, 120_000))
    process = scene.ingest(
        path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    error = process.communicate()[1].decode()
    assert process.returncode == 0 or (process.returncode, error.count("\n")) == (2, 1), error
    assert scene.ingest(path).wait() == 0
    return error


def embedded_snapshot_corrupted(scene):
    scene.corrupt_snapshots()
    assert scene.ingest(scene.write(scene.next_piece())).wait() == 0


def eight_processes_at_once(scene):
    """Each has one agent's new runs, so their order is known. All have one file in common too."""
    piece = scene.next_piece()
    shared = scene.write(piece[:100])
    paths = [scene.write(event for event in piece[100:] if event["agent"] == f"agent-{it}") for it in range(8)]
    processes = [scene.start("ingest", "--operator", shared, path) for path in paths]
    processes += [scene.start("sql", "SELECT count() FROM runs") for _ in range(4)]
    assert [process.wait() for process in processes] == [0] * 12


def old_runs_sent_again(scene):
    scene.feed()
    runs = [event for event in scene.events if "type" not in event]
    scene.send(scene.rng.sample(runs, min(len(runs), 500)))
    scene.feed()


def rebuild_killed(scene):
    scene.feed()
    scene.interrupt("rebuild", most_writes=100)


def retention_killed(scene):
    scene.wait_for_workers()
    scene.interrupt("prune", "--days", 0, most_writes=8)
    scene.pruned = len(scene.events)
    scene.feed()


def erasure_killed(scene):
    """On Kafka, a worker is killed too. The name must leave the disk, and sending the runs again must not show it."""
    name = "".join(scene.rng.choices(string.ascii_lowercase, k=16))
    run = {"agent": ERASED, "success": False, "error": f"LookupError: {name} is unknown", "context": {"customer": name}}
    scene.send(runs := [run | {"run_id": f"{len(scene.events)}-{number}"} for number in range(30)])
    scene.wait_for_workers()
    if hasattr(scene, "workers"):
        worker_killed(scene)
    scene.interrupt("erase", "--context", f"customer={name}", "--yes", most_writes=25)
    wait_until(lambda: not scene.stores(name), seconds=30)
    scene.send(runs)
    scene.wait_for_workers()
    with open_store(scene.settings) as store:
        assert name not in str(contents(store.query))


def bit_flipped_in_the_log(scene):
    """It is noticed, and the backup mends it."""
    scene.feed()
    backup = scene.folder / f"backup-{len(scene.events)}"
    assert scene.run("backup", backup)[0] == 0
    with closing(sqlite3.connect(scene.settings.home / LOG_NAME)) as log, log:
        row, lines = scene.rng.choice(log.execute("SELECT rowid, lines FROM segments WHERE length(lines)").fetchall())
        lines = bytearray(lines)
        lines[scene.rng.randrange(len(lines))] ^= 1 << scene.rng.randrange(8)
        log.execute("UPDATE segments SET lines = ? WHERE rowid = ?", (lines, row))
    assert scene.run("replay", "--verify")[0] == 1
    scene.interrupt("restore", "--replace", backup, most_writes=6)


def table_file_truncated(scene):
    """Either the next command makes the tables again by itself, or `doctor` says to."""
    scene.feed()
    with open_store(scene.settings) as store:
        parts = store.query("SELECT path FROM system.parts WHERE table = 'run_rows' AND active AND rows ORDER BY name")
    largest = max(Path(scene.rng.choice(parts)["path"]).glob("*.bin"), key=lambda path: path.stat().st_size)
    os.truncate(largest, largest.stat().st_size // 2)
    if (code := scene.run("doctor")[0]) != 0:
        assert (code, scene.run("rebuild")[0]) == (1, 0)
    scene.feed()


def log_deleted_under_the_server(scene):
    scene.feed()
    backup, runs = scene.folder / f"backup-{len(scene.events)}", scene.next_piece()
    server, url = scene.serve()
    assert scene.run("backup", backup)[0] == 0
    (scene.settings.home / LOG_NAME).unlink()
    assert httpx.post(f"{url}/v1/events", json=runs, timeout=60).status_code == 503
    server.kill()
    server.wait()
    assert scene.run("restore", "--replace", backup)[0] == 0
    scene.send(runs)


def reader_stalled(scene):
    """Nobody reads an endless query's output, and the fold goes on."""
    scene.feed()
    reader = scene.start("sql", "SELECT * FROM system.numbers", "--format", "jsonl", stdout=subprocess.PIPE)
    time.sleep(2)
    scene.feed()
    reader.kill()
    reader.communicate()


def worker_killed(scene):
    scene.feed()
    time.sleep(scene.rng.uniform(0, 1.5))
    scene.stop_worker(scene.rng.choice(scene.workers), signal.SIGKILL)
    scene.add_worker()


def worker_killed_in_commit(scene, moment=None):
    """The doomed worker is the only one, so it is sure to reach the step."""
    scene.stop_workers()
    doomed = scene.start("worker", crash=(*(moment or scene.rng.choice(MOMENTS)), scene.rng.choice((1, 2))))
    while doomed.poll() is None:
        # Two of the steps need a decision, and settled agents can go for minutes without one.
        scene.steer([f"newcomer-{len(scene.events)}"])
        scene.feed()
        time.sleep(1)
    assert doomed.poll() == -signal.SIGKILL
    scene.add_worker()


def worker_frozen(scene):
    """It wakes with unwritten rows and old state, after another worker has moved on with its partitions."""
    if len(scene.workers) < 2:
        scene.add_worker()
    scene.wait_for_workers()
    scene.feed()
    frozen = scene.rng.choice(scene.workers)
    frozen.send_signal(signal.SIGSTOP)
    time.sleep(SESSION_SECONDS + 1)
    scene.feed()
    scene.settle()
    frozen.send_signal(signal.SIGCONT)
    scene.feed()


def scaled_up_and_down(scene):
    while len(scene.workers) < 3:
        scene.add_worker()
        scene.feed()
    scene.wait_for_workers()
    while len(scene.workers) > 1:
        scene.feed()
        assert scene.stop_worker(scene.rng.choice(scene.workers)) == 0


def broker_restarted(scene):
    # A worker that is still starting would exit, as it should when its settings may be wrong.
    scene.wait_for_workers()
    scene.feed()
    scene.rng.choice((scene.stack.broker.stop, scene.stack.broker.kill))()
    scene.stack.broker.start()
    scene.feed()


def clickhouse_away(scene, seconds=None):
    scene.wait_for_workers()
    warnings = scene.said("WARNING")
    scene.rng.choice((scene.stack.clickhouse.stop, scene.stack.clickhouse.kill))()
    scene.feed()
    wait_until(lambda: scene.said("WARNING") > warnings)
    time.sleep(seconds or scene.rng.choice((1, 2, 3, 2 * SESSION_SECONDS)))
    scene.stack.clickhouse.start()
    assert scene.said("WARNING") <= warnings + len(scene.workers)


def clickhouse_out_of_memory(scene):
    server = scene.stack.clickhouse
    scene.wait_for_workers()
    for server.settings in ({"max_memory_usage": 1, "max_untracked_memory": 0}, {}):
        server.stop()
        server.start()
        scene.feed()
        time.sleep(2)
    assert all(worker.poll() is None for worker in scene.workers)


def batch_refused(scene):
    """One producer meets a refusal, and then sends the same runs again."""
    scene.wait_for_workers()
    runs, topic = [parse_fields(run) for run in scene.next_piece(AGENTS[:4])], scene.settings.events_topic
    with open_store(scene.settings) as store:
        store.log.append(runs[:4])
        set_on_topic(scene.settings, topic, "max.message.bytes", "500")
        with pytest.raises(StropError, match="MessageSizeTooLarge"):
            store.log.append(runs[4:])
        set_on_topic(scene.settings, topic, "max.message.bytes", str(MAX_BATCH_BYTES))
        store.log.append(runs[4:])


def topic_cut(scene, workers=None):
    """A power cut takes the newest events, and others take their offsets. Workers refuse, and a rebuild mends it."""
    broker, topic = scene.stack.broker, scene.settings.events_topic
    scene.wait_for_workers()
    sizes = {path: path.stat().st_size for path in broker.data.glob(f"{topic}-*/*.log")}
    lost = scene.feed()
    scene.settle()
    if (workers := workers or scene.rng.choice(("stopped", "killed", "running"))) != "running":
        scene.stop_workers(signal.SIGTERM if workers == "stopped" else signal.SIGKILL)
    for worker in scene.workers:
        worker.send_signal(signal.SIGSTOP)
    broker.kill()
    for path in broker.data.glob(f"{topic}-*/*.log"):
        os.truncate(path, sizes.get(path, 0))
    (broker.data / "recovery-point-offset-checkpoint").unlink()
    broker.start()
    scene.send(lost)
    scene.feed()
    scene.feed()
    refusals = scene.said("has lost records")
    for worker in scene.workers:
        worker.send_signal(signal.SIGCONT)
    assert {worker.wait(120) for worker in scene.workers or [scene.add_worker()]} == {2}
    assert scene.said("has lost records") > refusals
    scene.stop_workers()
    assert scene.run("rebuild")[0] == 0
    scene.add_worker()


def rebuild_killed_on_kafka(scene):
    """The working tables stay whole."""
    scene.wait_for_workers()
    scene.stop_workers()
    assert scene.run("rebuild", crash=(*scene.rng.choice(REBUILD_MOMENTS), 1))[0] == -signal.SIGKILL
    with open_store(scene.settings) as store:
        assert store.query(COUNT_RUNS) == [{"n": sum("type" not in it for it in scene.events[scene.pruned :])}]
    scene.interrupt("rebuild", most_writes=200)
    scene.add_worker()


def kafka_snapshot_corrupted(scene):
    scene.wait_for_workers()
    scene.stop_workers()
    scene.corrupt_snapshots()
    scene.add_worker()
    scene.feed()


def garbage(scene):
    values = [
        None,
        b"",
        scene.rng.randbytes(200),
        b"\xc3\x01" + scene.rng.randbytes(30),
        b" " * 3_000_000,
        b"[" * 9_999,
    ]
    values += [b'{"agent": "agent-0", "success": true, "timestamp": "2999-01-01T00:00:00Z"}', b'{"type": "run_v2"}']
    produce(scene.settings, [(b"agent-0", value, scene.rng.randrange(4)) for value in values])
    scene.feed()
    return len(values)


EMBEDDED_FAULTS = (
    ingest_killed_in_commit,
    ingest_killed_at_any_time,
    disk_full,
    embedded_snapshot_corrupted,
    eight_processes_at_once,
    old_runs_sent_again,
    rebuild_killed,
    retention_killed,
    erasure_killed,
    bit_flipped_in_the_log,
    table_file_truncated,
    log_deleted_under_the_server,
    reader_stalled,
)
KAFKA_FAULTS = (
    worker_killed,
    worker_killed_in_commit,
    worker_frozen,
    scaled_up_and_down,
    broker_restarted,
    clickhouse_away,
    kafka_snapshot_corrupted,
    garbage,
    old_runs_sent_again,
    clickhouse_out_of_memory,
    batch_refused,
    topic_cut,
    rebuild_killed_on_kafka,
    retention_killed,
    erasure_killed,
)
