"""A store that takes seeded traffic piece by piece while faults strike, and is then compared with a clean run."""

import json
import os
import re
import signal
import subprocess
import sys
import uuid
from contextlib import closing
from itertools import zip_longest

from strop_schemas.json_codec import parse_fields
from strop_streams.embedded.log import SqliteLog
from strop_streams.settings import Settings
from strop_streams.store import open_store
from tests.faults.forks import Fork
from tests.support import traffic
from tests.support.cluster import as_records, produce, segment_records, wait_until
from tests.support.stores import contents, places_holding

AGENTS = [f"agent-{number}" for number in range(8)]
# An erasure adds events of its own, so this agent has no place in the clean run.
ERASED = "erased-from"
COUNT_RUNS = f"SELECT count() AS n FROM runs WHERE agent != '{ERASED}'"
RUNS_A_PIECE = 600


class Scene:
    def __init__(self, folder, rng, variables):
        self.folder, self.rng = folder, rng
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("STROP_")}
        self.environment = inherited | {"STROP_HOME": str(folder / "home")} | variables
        self.settings = Settings.from_environment(self.environment)
        self.output = folder / "output.log"
        self.output.touch()
        self.events, self._processes = [], []
        # How many of the events retention has taken.
        self.pruned = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.wait()

    def next_piece(self, agents=AGENTS):
        piece = [] if self.events else list(traffic.steering(AGENTS))
        piece += traffic.runs(RUNS_A_PIECE, agents, seed=self.rng.getrandbits(48))
        self.events += piece
        return piece

    def write(self, events):
        path = self.folder / f"{uuid.uuid4().hex}.jsonl"
        path.write_text("".join(json.dumps(event) + "\n" for event in events))
        return path

    def start(self, *arguments, crash=(), output=None, **options):
        """Starts a command. `crash` is (step, before or after, count). With `Popen`'s options it is no fork."""
        arguments = list(map(str, arguments))
        if not options:
            self._processes.append(Fork(crash, arguments, self.environment, output or self.output))
            return self._processes[-1]
        with self.output.open("ab") as log:
            options = {"stdout": log, "stderr": log, "env": self.environment} | options
            self._processes.append(subprocess.Popen([sys.executable, "-m", "strop", *arguments], **options))
        return self._processes[-1]

    def run(self, *arguments, crash=()):
        """A command's exit code, and what it printed."""
        output = self.folder / f"{uuid.uuid4().hex}.log"
        code = self.start(*arguments, crash=crash, output=output).wait()
        with self.output.open("a") as log:
            log.write(printed := output.read_text())
        return code, " ".join(printed.split())

    def interrupt(self, *arguments, most_writes):
        """Kills the command at one of its first writes, unless it makes fewer, and then runs it to its end."""
        crash = ("any write", self.rng.choice(("before", "after")), self.rng.randint(1, most_writes))
        assert self.run(*arguments, crash=crash)[0] in (0, -signal.SIGKILL)
        assert self.run(*arguments)[0] == 0

    def said(self, words):
        return self.output.read_text().count(words)

    def corrupt_snapshots(self):
        """Cuts short one agent's saved state, or the manifests, whose rows have no agent."""
        with open_store(self.settings) as store, store.database() as database:
            database.execute(
                "ALTER TABLE snapshot_rows UPDATE state = substring(state, 1, 20)"
                f" WHERE agent = '{self.rng.choice(['', *AGENTS])}' SETTINGS mutations_sync = 1"
            )

    def assert_equals_a_clean_run(self):
        with open_store(Settings(home=self.folder / "clean")) as clean:
            clean.log.append([parse_fields(event) for event in self.events])
            clean.learn()
            expected = contents(clean.query)
        kept = {event.get("run_id") for event in self.events[self.pruned :]}
        expected["runs"] = [run for run in expected["runs"] if run["run_id"] in kept]
        with open_store(self.settings) as store:
            store.refresh()
            wait_until(lambda: store.query(COUNT_RUNS)[0]["n"] >= len(expected["runs"]))
            store.learn()
            found = {name: [it for it in rows if it["agent"] != ERASED] for name, rows in contents(store.query).items()}
            logged = {it.decision_id for batch, _ in store.log.read_decisions({}) for it in batch if it.agent != ERASED}
        for name, rows in expected.items():
            for got, wanted in zip_longest(found[name], rows):
                assert got == wanted, f"{name} differ ({len(found[name])} rows for {len(rows)}):\n{got}\n{wanted}"
        assert logged == {decision["decision_id"] for decision in expected["decisions"]} != set()
        assert self.start("replay", "--verify").wait() == 0
        assert "Traceback (most" not in self.output.read_text()


class EmbeddedScene(Scene):
    def __init__(self, folder, rng):
        super().__init__(folder, rng, {})

    def ingest(self, path, **options):
        return self.start("ingest", "--operator", path, **options)

    def wait_for_workers(self):
        self.feed()

    def feed(self):
        assert self.ingest(self.write(self.next_piece())).wait() == 0

    def serve(self):
        """The server and its URL."""
        urls = self.said('"url"')
        server = self.start("serve", "--port", 0)
        wait_until(lambda: self.said('"url"') > urls)
        return server, re.findall(r'"url": "(.*?)"', self.output.read_text())[-1]

    def stores(self, text):
        return bool(places_holding(self.settings.home, text))

    def send(self, runs):
        """Straight to the log, as the client and the server do."""
        with closing(SqliteLog(self.settings.home)) as log:
            log.append([parse_fields(run) for run in runs])


class KafkaScene(Scene):
    def __init__(self, folder, rng, stack):
        name = f"faults_{uuid.uuid4().hex[:12]}"
        clickhouse = f"{stack.environment['STROP_CLICKHOUSE'].rsplit('/', 1)[0]}/{name}"
        own = {"STROP_TOPIC_PREFIX": name, "STROP_CLICKHOUSE": clickhouse, "STROP_PARTITIONS": "4"}
        if stack.clickhouse:
            own["STROP_CLICKHOUSE"] = clickhouse.replace("//", f"//strop:{stack.clickhouse.password}@")
        super().__init__(folder, rng, dict(stack.environment) | own)
        self.stack, self.workers = stack, []
        self.steer(AGENTS)

    def steer(self, agents):
        steering = list(traffic.steering(agents))
        with open_store(self.settings) as store:
            store.log.append([parse_fields(event) for event in steering])
        self.events += steering

    def feed(self):
        self.send(runs := self.next_piece(AGENTS))
        return runs

    def send(self, runs):
        """Half the agents' producer picks partitions as Strop does. The others' sends everything to partition 0."""
        homed, strayed = ([run for run in runs if (run["agent"] in AGENTS[:4]) == it] for it in (True, False))
        produce(self.settings, as_records(homed) + as_records(strayed, partition=0))

    def add_worker(self):
        self.workers.append(self.start("worker"))
        return self.workers[-1]

    def stop_worker(self, worker, signal_number=signal.SIGTERM):
        self.workers.remove(worker)
        worker.send_signal(signal_number)
        return worker.wait(60)

    def stop_workers(self, signal_number=signal.SIGTERM):
        """Returns once Kafka counts none."""
        for worker in list(self.workers):
            self.stop_worker(worker, signal_number)
        with open_store(self.settings) as store:
            wait_until(lambda: not store.log.worker_count())

    def settle(self):
        """Twice, since learning a record from the wrong partition appends it to the right one."""
        with open_store(self.settings) as store:
            store.learn()
            store.learn()

    def stores(self, text):
        folders = self.stack.broker.data.glob(f"{self.settings.topic_prefix}.*")
        return any(text.encode() in value for folder in folders for value in segment_records(folder))

    def wait_for_workers(self):
        """Until every running worker is in the group, and has taken its partitions."""
        with open_store(self.settings) as store:
            wait_until(lambda: store.log.worker_count() == len(self.workers))
        self.feed()
        self.settle()
