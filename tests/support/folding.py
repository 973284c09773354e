"""Runs the fold in process, with no store."""

import itertools

import msgspec

from strop_processors.fold import Fleet
from strop_processors.snapshot import dump_agent, load_agent
from strop_schemas.errors import BadEvent
from strop_schemas.json_codec import parse_fields


class Folding:
    """Feed it events as JSON fields. `agent` defaults to "a", and runs without an id are numbered."""

    def __init__(self, events=()):
        self.fleet = Fleet()
        self.decisions, self.outcomes, self.rejected, self.rows = [], [], [], {}
        self.feed(events)

    def feed(self, events):
        parsed = []
        for number, fields in enumerate(events, len(self.outcomes) + 1):
            numbered = fields if "type" in fields else {"run_id": str(number)} | fields
            parsed.append(parse_fields(numbered, agent="a"))
        outcomes = self.fleet.fold(parsed)
        self.rejected += [str(outcome) for outcome in outcomes if isinstance(outcome, BadEvent)]
        self.outcomes += [str(outcome) if isinstance(outcome, BadEvent) else outcome for outcome in outcomes]
        for name, agent in self.fleet.items():
            self.decisions += agent.take_decisions()
            for kind, key, body in agent.take_reports():
                self.rows[name, kind, key] = msgspec.json.decode(msgspec.json.encode(body))
        self.decisions.sort(key=lambda decision: (decision.agent, decision.seq))
        self.rows = {key: body for key, body in self.rows.items() if body is not None}
        return self

    def restart(self):
        """Send every agent through a snapshot."""
        self.feed([])
        self.fleet = Fleet({name: load_agent(dump_agent(agent)) for name, agent in self.fleet.items()})
        return self

    def decided(self, kind):
        return [decision for decision in self.decisions if decision.kind == kind]

    def reports(self, kind, agent="a"):
        """The current rows of one kind, by key."""
        return {key: body for (name, row_kind, key), body in self.rows.items() if (name, row_kind) == (agent, kind)}


def assert_pure_fold(events, cuts):
    """Any batch split, with a snapshot round trip at each cut, gives the same decisions, findings and rows."""
    whole, pieces = Folding(events), Folding()
    bounds = [0, *sorted(cuts), len(events)]
    for start, end in itertools.pairwise(bounds):
        pieces.feed(events[start:end]).restart()
    assert pieces.decisions == whole.decisions
    assert pieces.outcomes == whole.outcomes
    assert pieces.rows == whole.rows
    assert len({decision.decision_id for decision in whole.decisions}) == len(whole.decisions)
    return whole
