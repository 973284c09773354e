import pytest

from tests.support.server import serving


@pytest.fixture
def no_background_work(monkeypatch):
    """Servers neither fold nor tick, so that a test of the log alone need not open ClickHouse."""
    monkeypatch.setattr("strop_streams.embedded.store.EmbeddedStore.follow", lambda _, stop: stop.wait())
    monkeypatch.setattr("strop.server.scheduler.watch", lambda _, stop: None)


@pytest.fixture
def lazy_server(no_background_work):
    with serving() as served:
        yield served


@pytest.fixture
def server():
    with serving() as served:
        yield served
