"""Temporary: runs learners that have no typed state yet, one run at a time."""
# mypy: ignore-errors

import io
import pickle
from itertools import groupby

from msgspec.structs import asdict

from strop_processors.learner import Findings, Learner
from strop_processors.runs import Correction
from strop_schemas.events.corrections import RunScored
from strop_schemas.score import Score


def _hooks(learners, name):
    return [getattr(it, name) for it in learners if name in vars(type(it))]


def _as_event(event):
    return RunScored.model_construct(**asdict(event)) if isinstance(event, Score) else event


class _Everything:
    def __contains__(self, _):
        return True


class Legacy(Learner):
    hears = _Everything()

    def __init__(self, agent, learners):
        super().__init__(agent)
        self.learners = learners

    def learn(self, runs):
        start = 0
        for score in runs.scores:
            self._learn(runs.between(start, score.place))
            self.agent.place = start = score.place
            self.handle(score)
        self._learn(runs.between(start, 2**63) if start else runs)

    def _learn(self, runs):
        if not len(runs):
            return
        agent, learners = self.agent, self.learners
        agent.place, heard = runs.places[0] - 1, len(agent.drafts)
        hooks = [
            it.learn
            for it in learners
            if not ("skim" in vars(type(it)) and it.skim(runs.rows)) and "learn" in vars(type(it))
        ]
        passed, failed = _hooks(learners, "learn_success") + hooks, _hooks(learners, "learn_failure") + hooks
        for row, run in runs.each():
            findings = Findings(agent.place, runs.pattern_ids[row], runs.causes[row])
            for hook in passed if run.success else failed:
                hook(run, findings)
            runs.pattern_ids[row], runs.causes[row] = findings.pattern_id, findings.cause
            if len(agent.drafts) > heard:
                heard = self._announce(heard)

    def handle(self, event):
        heard = len(self.agent.drafts)
        if isinstance(event, Correction):
            for hook in _hooks(self.learners, "correct") if event.before else ():
                hook(event.before, event.after, _as_event(event.event))
        else:
            for hook in _hooks(self.learners, "handle"):
                hook(event)
        self._announce(heard)

    def hear(self, decision):
        heard = len(self.agent.drafts)
        for hook in _hooks(self.learners, "hear"):
            hook(decision)
        self._announce(heard)

    def _announce(self, heard):
        while heard < len(self.agent.drafts):
            for hook in _hooks(self.learners, "hear"):
                hook(self.agent.drafts[heard][1])
            heard += 1
        return heard


def stages(agent):
    found = []
    for is_old, learners in groupby(agent.learners.values(), lambda it: it.state_type is None):
        group = list(learners)
        found += [Legacy(agent, group)] if is_old else group
    return found


def dump(agent):
    file = io.BytesIO()
    shared = {id(agent): ""} | {id(it): it.name for it in agent.learners.values() if it.state_type}
    pickler = type("Pickler", (pickle.Pickler,), {"persistent_id": lambda _, it: shared.get(id(it))})(file, 5)
    pickler.dump({kind: it for kind, it in agent.learners.items() if not it.state_type})
    return file.getvalue()


def load(agent, encoded):
    shared = {"": agent} | {it.name: it for it in agent.learners.values() if it.state_type}
    unpickler = type("Unpickler", (pickle.Unpickler,), {"persistent_load": lambda _, it: shared[it]})
    agent.learners.update(unpickler(io.BytesIO(encoded)).load())
    agent.stages = stages(agent)


class RecentView:
    def __init__(self, agent):
        self.agent, self.get = agent, agent.recent_run

    def latest(self, count):
        recent, place = self.agent.record.recent_runs, self.agent.place
        return (recent.get(recent.places[row], place) for row in recent.rows_at(place)[::-1][:count])

    def age(self, run_id):
        recent, run_place = self.agent.record.recent_runs, self.agent.record.place_of(run_id)
        row = run_place and recent._row_of(run_place, self.agent.place)
        return None if row is None else recent.rows_at(self.agent.place).stop - 1 - row
