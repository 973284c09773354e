"""Imports, exits, forks and crashes, each in a process of its own."""

import socket
import subprocess
import sys
from contextlib import closing
from textwrap import dedent

import pytest

from strop.client.destination import Destination
from strop.client.spool import Spool
from strop_schemas.json_codec import encode_lines
from strop_schemas.run import Run
from strop_streams.embedded.log import SqliteLog
from strop_streams.kafka.log import KafkaLog
from strop_streams.settings import Settings
from tests.support.decisions import drawing

HEAVY = {"river", "faust", "pyarrow", "chdb", "numpy"}


@pytest.fixture
def script(tmp_path):
    def start(text):
        path = tmp_path / "agent.py"
        path.write_text(f"import multiprocessing, os, sys, time\nimport strop\n{dedent(text)}")
        return [sys.executable, path]

    return start


def output(command, code=0):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (code, "")
    return done.stdout.split()


@pytest.fixture(params=["embedded", pytest.param("kafka", marks=pytest.mark.kafka)])
def any_log(request, embedded_home, monkeypatch):
    if request.param == "kafka":
        request.getfixturevalue("cluster")
    settings = Settings.from_environment()
    for name in ("CLICKHOUSE", "OPERATOR_KEY", "OPERATOR_PUBLIC_KEY"):
        monkeypatch.delenv(f"STROP_{name}", raising=False)
    if settings.kafka:
        # A name, which asyncio looks up on a thread that it cannot start late in an exit.
        monkeypatch.setenv("STROP_KAFKA", settings.kafka.replace("127.0.0.1", "localhost"))
    with closing(KafkaLog(settings) if settings.kafka else SqliteLog(embedded_home)) as log:
        yield log


def runs_in(log):
    return [event for batch in log.read({}, log.ends()) for event in batch.events]


def test_a_client_loads_nothing_heavy_and_flushes_at_exit(script, any_log):
    program = """
        import atexit
        assert not {"pydantic", "strop.client"} & set(sys.modules)
        client = strop.Client("a")
        atexit.register(lambda: print(*sys.modules))
        client.record("only", success=True)
    """
    assert not HEAVY & set(output(script(program)))
    assert [it.task for it in runs_in(any_log)] == ["only"]


def test_forked_children_and_terminated_pools_record_each_run_once(script, any_log):
    any_log.append_decisions([drawing(1, {"old": 0.5, "new": 0.5}, sticky=True)])
    program = """
        client = strop.Client("a", wait=60)

        def work(number):
            with client.run(number, key=number % 10) as run:
                run.assign()

        work(0)
        assert client.flush(60)
        work(1)
        fork = multiprocessing.get_context("fork")
        child = fork.Process(target=work, args=[2])
        child.start()
        child.join()
        with fork.Pool(2) as pool:
            pool.map(work, range(3, 60))
        parent = os.getpid()
        if os.fork():
            work(60)
        else:
            work(61)
            while os.getppid() == parent:
                time.sleep(0.01)
            work(62)
    """
    output(script(program))
    runs = runs_in(any_log)
    assert sorted(int(it.task) for it in runs) == list(range(63))
    assert len({it.run_id for it in runs}) == 63
    assert len({(it.sticky_key, it.strategy) for it in runs}) == 10


def test_what_a_killed_process_had_spooled_is_sent_by_the_next(script, logged, embedded_home):
    program = """
        import sqlite3
        other = sqlite3.connect(os.environ["STROP_HOME"] + "/log.sqlite", isolation_level=None)
        other.execute("BEGIN IMMEDIATE")
        client = strop.Client("a")
        client.record("before the crash", success=True)
        while not client.delivery().spooled:
            time.sleep(0.01)
        os.kill(os.getpid(), 9)
    """
    output(script(program), code=-9)
    assert [it.task for it in logged()] == ["before the crash"]


def test_processes_that_share_a_spool_send_it_once_in_order(script, log):
    runs = [Run("a", True, str(number), task="t" * 2_000) for number in range(2_000)]
    spool = Spool(Destination.chosen(None, None, None, None).folder, 2**30)
    spool.add([encode_lines([run]) for run in runs])
    program = """
        client = strop.Client("a")
        child = os.fork()
        assert client.flush(60)
        if child:
            os.wait()
    """
    output(script(program))
    assert runs_in(log) == runs


def test_a_child_dies_of_a_sigterm_that_did_not_wake_its_main_thread(script):
    program = """
        import signal, threading

        def work():
            strop.Client("a").record("last", success=True)
            # Sent to another thread, which leaves the main one asleep just as a badly timed signal does.
            threading.Timer(0.3, lambda: signal.pthread_kill(threading.get_ident(), signal.SIGTERM)).start()
            multiprocessing.Semaphore(0).acquire()

        child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
        child.start()
        child.join(60)
        print(child.exitcode)
    """
    assert output(script(program)) == ["-15"]


def test_a_client_loads_and_spools_without_what_windows_lacks(script):
    source = """
        sys.modules["fcntl"] = None
        # The standard library and filelock have their own code for Windows, which this system cannot run.
        import concurrent.futures.thread, random, warnings
        with warnings.catch_warnings(action="ignore"):
            import filelock
        del os.register_at_fork, os.fork
        import logging; logging.disable()
        client = strop.Client("a", url="http://127.0.0.1:PORT", wait=0)
        with client.run() as run:
            run.assign("default"), run.brief()
        print(client.flush(), client.flush(), client.delivery().spooled)
    """
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        assert output(script(source.replace("PORT", str(silent.getsockname()[1])))) == ["False", "False", "1"]
