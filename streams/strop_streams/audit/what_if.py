"""What another policy would have decided on the same events, and how far those events can speak for it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any, Literal

from strop_processors.adoption import RULES_CHANGED
from strop_processors.agent import Agent
from strop_processors.fold import Fleet
from strop_schemas.audit import Difference, Point, PolicyEffect
from strop_schemas.decision import Decision
from strop_schemas.events import Event
from strop_schemas.events.policy import PolicySet
from strop_schemas.policy import Policy
from strop_schemas.strategies import SLOT_STATE
from strop_streams.audit.moments import Moment
from strop_streams.audit.replay import Audit, Replay
from strop_streams.recorded import RecordedDecisions, agrees

# Besides those that change a slot, the decisions that change what agents go on to run or be told.
_STEERING_KINDS = ("lesson_", "task_quarantined", "task_released")
_BOOKKEEPING_KINDS = ("policy_changed", RULES_CHANGED)


class _PinnedFleet(Fleet):
    """The settings hold from each agent's first event, whatever the log says of them. No event changes its place."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._policy = Policy.model_validate(settings)
        self._settings = self._policy.model_dump(mode="json", include=set(settings))

    def __missing__(self, name: str) -> Agent:
        self[name] = agent = Agent(name, self._policy)
        return agent

    def __setitem__(self, name: str, agent: Agent) -> None:
        if agent.place:
            # It comes from a checkpoint.
            agent.record.settings |= self._settings
            agent = Agent.restored(agent.record, {kind: learner.state for kind, learner in agent.learners.items()})
        super().__setitem__(name, agent)

    def handle(self, event: Event) -> int | None:
        return super().handle(self._pinned(event) if type(event) is PolicySet else event)

    def _pinned(self, event: PolicySet) -> PolicySet:
        return event.model_copy(update={name: self._settings[name] for name in event.changes if name in self._settings})


def what_if(audit: Audit, settings: Mapping[str, Any], until: Moment) -> Iterator[PolicyEffect]:
    """By agent's name. The whole log is judged by this release's rules, as far as it has been learned."""
    replayed, history = RecordedDecisions(), audit.history
    with Replay(audit, _PinnedFleet(settings), {}) as replay:
        for decisions, is_learned in replay.run(until):
            replayed.add(decisions if is_learned else ())
        for name, place in sorted(replay.places.items()):
            sealed = history.checkpoints[name].place if name in history.checkpoints else 0
            recorded = (it for it in history.decisions.of(name) if sealed < it.place <= place)
            if place:
                effect = _compare(name, _Course(recorded), _Course(replayed.of(name)))
                yield replace(effect, sealed_events=sealed)


class _Course:
    """One history of an agent's decisions, without their evidence."""

    def __init__(self, decisions: Iterable[Decision]) -> None:
        self.points: dict[tuple[object, ...], Point] = {}
        self.steering: list[tuple[Point, Any]] = []
        seen: Counter[tuple[object, ...]] = Counter()
        for it in decisions:
            if it.kind in _BOOKKEEPING_KINDS:
                continue
            seen[key := (it.kind, it.slot, it.experiment, it.strategy, it.task, it.subject)] += 1
            self.points[*key, seen[key]] = point = Point(it.place, it.run_id, it.kind, it.summary)
            if state := it.evidence.get(SLOT_STATE):
                self.steering.append((point, state))
            elif it.kind.startswith(_STEERING_KINDS):
                self.steering.append((point, [it.kind, it.subject]))


def _compare(agent: str, recorded: _Course, replayed: _Course) -> PolicyEffect:
    effect = PolicyEffect(agent, 0, [], _parting(recorded.steering, replayed.steering))
    for key in recorded.points | replayed.points:
        was, would = recorded.points.get(key), replayed.points.get(key)
        change: Literal["new", "dropped", "earlier", "later"] = "new" if would else "dropped"
        if was and would:
            if was.place == would.place:
                effect.same += 1
                continue
            change = "earlier" if would.place < was.place else "later"
        point = would or was
        is_speculative = bool(point and effect.parts_at and point.place > effect.parts_at.place)
        effect.differences.append(Difference(change, was, would, is_speculative))
    effect.differences.sort(key=lambda it: min(point.place for point in (it.recorded, it.replayed) if point))
    return effect


def _parting(recorded: Sequence[tuple[Point, Any]], replayed: Sequence[tuple[Point, Any]]) -> Point | None:
    for was, would in zip_longest(recorded, replayed):
        if not (was and would and was[0].place == would[0].place and agrees(was[1], would[1])):
            point: Point = min((it[0] for it in (would, was) if it), key=lambda it: it.place)
            return point
    return None
