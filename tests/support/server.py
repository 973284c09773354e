"""`strop serve` on a free loopback port: on a thread of this process, or as a process of its own."""

import json
import subprocess
import sys
import threading
from contextlib import contextmanager

import httpx

from strop.app.roles import Role
from strop.server.app import create_app
from strop.server.listening import listen, url_of
from strop.server.run import Server
from strop.server.tokens import Tokens
from strop_streams.store import open_store
from tests.support.cluster import wait_until


class Served(httpx.Client):
    """An HTTP client of the server at `url`, which serves `store`."""

    def __init__(self, url, store):
        super().__init__(base_url=url, timeout=60, trust_env=False)
        self.url, self.store = url, store

    def token(self, role, name=None, agents=()):
        return Tokens(self.store.settings.home).create(name or role, Role(role), agents)

    def bearer(self, role, name=None, agents=()):
        return {"authorization": f"Bearer {self.token(role, name, agents)}"}

    def logged(self):
        log = self.store.log
        return [event for batch in log.read({}, log.ends()) for event in batch.events]

    def sql(self, query):
        self.store.learn()
        return self.store.query(query)

    def metric(self, series):
        return metric_in(self.get("/metrics").text, series)


def metric_in(text, series):
    return next((float(line.split()[-1]) for line in text.splitlines() if line.startswith(f"{series} ")), 0)


@contextmanager
def serving(trusts_loopback=True, **options):
    """Serves the store that the environment names."""
    with open_store() as store, listen("127.0.0.1", 0) as listener:
        server, url = Server(create_app(store, trusts_loopback, **options)), url_of(listener)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_until(lambda: server.started or not thread.is_alive())
            assert server.started
            with Served(url, store) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def running(log_path, *arguments):
    """Yields the process of a command that listens, and the URL that it logged."""

    def url():
        assert process.poll() is None, log_path.read_text()
        return next((line["url"] for line in log_lines(log_path) if "url" in line), None)

    with log_path.open("wb") as log:
        process = subprocess.Popen([sys.executable, "-m", "strop", *arguments], stdout=subprocess.PIPE, stderr=log)
    try:
        yield process, wait_until(url)
    finally:
        process.kill()
        process.communicate()


def log_lines(path):
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]]
