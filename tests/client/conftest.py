from contextlib import closing

import pytest

from strop import Client
from strop.client import sessions
from strop_streams.embedded.log import SqliteLog


@pytest.fixture(autouse=True)
def no_threads_left():
    yield
    sessions.close_all()


@pytest.fixture
def log(embedded_home):
    with closing(SqliteLog(embedded_home)) as log:
        yield log


@pytest.fixture
def client():
    return Client("a", wait=60)


@pytest.fixture
def logged(client, log):
    """Gives the events in the embedded log, after a flush."""

    def events():
        assert client.flush(60)
        return [event for batch in log.read({}, log.ends()) for event in batch.events]

    return events
