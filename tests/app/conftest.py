import pytest

from tests.support.server import serving
from tests.support.two_agents import fill


@pytest.fixture
def server(monkeypatch):
    """It needs a token for everything, and holds two agents. `operator` is a token for both."""
    monkeypatch.setattr("strop.server.scheduler.watch", lambda _, stop: None)
    with serving(trusts_loopback=False) as served:
        served.operator = fill(served)
        yield served
