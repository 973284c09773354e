"""The faults. Each leaves its scene able to go on, with new traffic sent while it struck."""

import resource
import signal
import subprocess
import time

from strop_streams.kafka.faust_driver import SESSION_SECONDS
from tests.faults.crashing import STEPS
from tests.support.cluster import produce, wait_until

MOMENTS = [(step, moment) for step in STEPS for moment in ("before", "after")]


def ingest_killed_in_commit(scene, moment=None):
    path = scene.write(scene.next_piece())
    code = scene.ingest(path, crash=(*(moment or scene.rng.choice(MOMENTS)), 1)).wait()
    assert scene.ingest(path).wait() == 0
    return code


def ingest_killed_at_any_time(scene):
    path = scene.write([event for _ in range(4) for event in scene.next_piece()])
    process = scene.ingest(path)
    time.sleep(scene.rng.uniform(0.2, 1.5))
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


def worker_killed(scene):
    scene.feed()
    time.sleep(scene.rng.uniform(0, 1.5))
    scene.stop_worker(scene.rng.choice(scene.workers), signal.SIGKILL)
    scene.add_worker()


def worker_killed_in_commit(scene, moment=None):
    """The doomed worker is the only one, so it is sure to reach the step."""
    for worker in list(scene.workers):
        scene.stop_worker(worker)
    doomed = scene.start("worker", crash=(*(moment or scene.rng.choice(MOMENTS)), scene.rng.choice((1, 2))))
    while doomed.poll() is None:
        scene.feed()
        time.sleep(1)
    assert doomed.returncode == -signal.SIGKILL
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
    warnings = scene.output.read_text().count("WARNING")
    scene.rng.choice((scene.stack.clickhouse.stop, scene.stack.clickhouse.kill))()
    scene.feed()
    wait_until(lambda: scene.output.read_text().count("WARNING") > warnings)
    time.sleep(seconds or scene.rng.choice((1, 2, 3, 5, 8, 60)))
    scene.stack.clickhouse.start()
    assert scene.output.read_text().count("WARNING") <= warnings + len(scene.workers)


def kafka_snapshot_corrupted(scene):
    scene.wait_for_workers()
    for worker in list(scene.workers):
        scene.stop_worker(worker)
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
)
