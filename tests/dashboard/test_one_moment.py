"""A page asks several questions, and must not mix their answers from before and after a decision."""

import pytest

from strop.server.dashboard.visit import Visit
from tests.dashboard.scene import send, text_of
from tests.support.server import serving


@pytest.mark.parametrize(("interruptions", "is_mixed"), [(1, False), (3, True)])
def test_a_page_is_made_again_if_a_decision_falls_within_it(monkeypatch, interruptions, is_mixed):
    listing, agents = Visit.listing, [f"latecomer-{number}" for number in range(interruptions)]

    def decide_after_listing(*arguments):
        found = listing(*arguments)
        if agents:
            send(server, [{"type": "policy_set", "agent": agents.pop(), "auto_apply": True}])
        return found

    monkeypatch.setattr(Visit, "listing", decide_after_listing)
    with serving() as server:
        response = server.get("/decisions")
    assert ("latecomer-0" in text_of(response), "moments apart" in response.text) == (not is_mixed, is_mixed)
