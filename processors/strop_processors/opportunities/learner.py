"""The learner that watches ordinary traffic. It ranks, recommends and nominates, and never changes a strategy."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from strop_processors.experiments.learner import Experiments
from strop_processors.learner import Findings, Learner, Report
from strop_processors.opportunities.advice import advise, answers
from strop_processors.opportunities.nomination import nominate
from strop_processors.opportunities.survey import Survey
from strop_processors.opportunities.traffic import Traffic
from strop_schemas.decision import Decision
from strop_schemas.events import Event
from strop_schemas.events.corrections import RunMarked, RunScored
from strop_schemas.events.cycles import Tick
from strop_schemas.events.policy import PolicySet
from strop_schemas.recommendations import ADVICE, RECOMMENDATION_CHANGED, Advice, advice_of
from strop_schemas.run import DEFAULT_SLOT, Run
from strop_schemas.strategies import slot_state_of

if TYPE_CHECKING:
    from strop_processors.agent import Agent

MAX_SLOTS = 16
# A recommendation is reviewed whenever the runs have grown by a quarter, within these bounds.
_FEWEST_RUNS_A_REVIEW, _MOST_RUNS_A_REVIEW = 50, 4_096
_BENCH_RUNS = 100


class _Slot:
    __slots__ = ("advice", "advised_at", "is_reported", "next_review", "served", "traffic")

    def __init__(self, name: str) -> None:
        self.traffic, self.advice = Traffic(), Advice(name)
        self.next_review, self.advised_at = _FEWEST_RUNS_A_REVIEW, 0
        self.served: list[str] = []
        self.is_reported = False


class Opportunities(Learner):
    __slots__ = ("slots",)

    def __init__(self, agent: "Agent") -> None:
        super().__init__(agent)
        self.slots: dict[str, _Slot] = {}

    def skim(self, runs: Sequence[Run]) -> bool:
        return not [run for run in runs if (run.experiment is None and run.strategy) or run.other_slots]

    def learn(self, run: Run, findings: Findings) -> None:
        if run.experiment is None and run.strategy is not None:
            self._add(run, run.slot or DEFAULT_SLOT, run.strategy)
        if run.other_slots is not None:
            for other in run.other_slots:
                if other.experiment is None:
                    self._add(run, other.slot, other.strategy)

    def correct(self, before: Run, after: Run, event: RunMarked | RunScored) -> None:
        if before.success == after.success:
            return
        for used in (after, *(after.other_slots or ())):
            if used.experiment is None and used.strategy and (slot := self.slots.get(used.slot or DEFAULT_SLOT)):
                slot.traffic.relabel(after, used.strategy)
                slot.is_reported = False
        self._review_standing_advice()

    def handle(self, event: Event) -> None:
        if isinstance(event, Tick | PolicySet):
            for slot in self.slots.values():
                self._review(slot)

    def hear(self, decision: Decision) -> None:
        """Randomised evidence outranks this learner's: a strategy that it took out of service is set aside."""
        if (state := slot_state_of(decision.evidence)) and (slot := self._slot(state.slot)):
            served = list(state.experiment.weights) if state.experiment else [state.strategy]
            for name in slot.served:
                if name not in served and (arm := slot.traffic.arms.get(name)):
                    arm.benched_until = 2 * arm.runs + _BENCH_RUNS
                    slot.next_review = 0
            slot.served, slot.is_reported = served, False
            if not slot.next_review:
                self._review(slot)

    def adopt(self, decisions: Sequence[Decision]) -> None:
        for slot in self.slots.values():
            slot.advice, slot.is_reported = Advice(slot.advice.slot), False
        for decision in decisions:
            if (advice := advice_of(decision)) and (advised := self._slot(advice.slot)):
                advised.advice = advice

    def standing(self) -> dict[str, Any]:
        advised = {name: slot.advice for name, slot in self.slots.items() if slot.advice.choices}
        return {"recommendations": {name: list(map(list, answers(advice))) for name, advice in advised.items()}}

    def current(self) -> list[dict[str, Any]]:
        return [row for name, slot in self.slots.items() for row in self._nominate(name, self._survey(slot))]

    def reports(self) -> Iterator[Report]:
        for name, slot in self.slots.items():
            if not slot.is_reported and slot.traffic.runs:
                slot.is_reported, survey = True, self._survey(slot)
                found = self._nominate(name, survey)
                row = {"in_use": survey.in_use(), "opportunities": found, ADVICE: slot.advice}
                yield Report("traffic", name, row)
                yield Report("rankings", name, {"rows": list(survey.rows())})

    def footprint(self) -> int:
        return sum(slot.traffic.footprint() for slot in self.slots.values())

    def _slot(self, name: str) -> _Slot | None:
        if name not in self.slots and len(self.slots) < MAX_SLOTS:
            self.slots[name] = _Slot(name)
        return self.slots.get(name)

    def _add(self, run: Run, slot_name: str, strategy: str) -> None:
        if slot := self.slots.get(slot_name) or self._slot(slot_name):
            traffic = slot.traffic
            traffic.add(run, strategy)
            slot.is_reported = False
            if traffic.runs >= slot.next_review:
                self._review(slot)

    def _survey(self, slot: _Slot) -> Survey:
        decided = self.agent.learner(Experiments).arbiter.slots.get(slot.advice.slot)
        return Survey(slot.traffic, self.agent.policy, decided.strategy if decided else None)

    def _nominate(self, name: str, survey: Survey) -> list[dict[str, Any]]:
        experiments = self.agent.learner(Experiments)
        is_busy = any(experiment.plan.slot == name for experiment in experiments.live())
        return [] if is_busy else nominate(survey, self.agent.name, name, experiments.used_names)

    def _review_standing_advice(self) -> None:
        for slot in self.slots.values():
            if slot.advice.choices:
                self._review(slot)

    def _review(self, slot: _Slot) -> None:
        traffic, name = slot.traffic, slot.advice.slot
        slot.next_review = traffic.runs + min(max(traffic.runs // 4, _FEWEST_RUNS_A_REVIEW), _MOST_RUNS_A_REVIEW)
        slot.is_reported = False
        traffic.tidy()
        if slot.advised_at == self.agent.place:
            # A second decision on one event would have the first one's id, so it waits for the next run.
            slot.next_review = traffic.runs + 1
            return
        if not slot.advice.choices and len(traffic.arms) < 2:
            return
        advice = advise(self._survey(slot), slot.advice)
        if answers(advice) != answers(slot.advice):
            slot.advice, slot.advised_at, best = advice, self.agent.place, advice.best()
            about = {"strategy": best.strategy, "confidence": best.confidence} if best else {}
            evidence = {ADVICE: advice, "runs": traffic.runs}
            self.agent.decide(RECOMMENDATION_CHANGED, name, advice.describe(), evidence, slot=name, **about)
