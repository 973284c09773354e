"""The learner that watches ordinary traffic. It ranks, recommends and nominates, and never changes a strategy."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from strop_processors.experiments.learner import Experiments
from strop_processors.late_scores import Correction
from strop_processors.learner import Learner, Report
from strop_processors.opportunities.advice import advise, answers, as_it_stands
from strop_processors.opportunities.nomination import NAME_START, nominate
from strop_processors.opportunities.survey import Survey
from strop_processors.opportunities.traffic import RunFacts, Traffic
from strop_processors.recent_runs import newest
from strop_processors.runs import Runs
from strop_schemas.decision import Decision
from strop_schemas.events import Event
from strop_schemas.events.cycles import Tick
from strop_schemas.events.policy import PolicySet
from strop_schemas.recommendations import ADVICE, RECOMMENDATION_CHANGED, Advice, advice_of
from strop_schemas.rows.opportunities import Opportunity, RankingsRow, TrafficRow
from strop_schemas.run import DEFAULT_SLOT
from strop_schemas.strategies import slot_state_of

if TYPE_CHECKING:
    from strop_processors.agent import Agent

MAX_SLOTS = 16
# A recommendation is reviewed whenever the runs have grown by a quarter, within these bounds.
_FEWEST_RUNS_A_REVIEW, _MOST_RUNS_A_REVIEW = 50, 4_096
_SET_ASIDE_RUNS = 100
_USED_NAMES = 1_000


class Slot(Struct):
    advice: Advice
    traffic: Traffic = field(default_factory=Traffic)
    next_review: int = _FEWEST_RUNS_A_REVIEW
    advised_at: int = 0
    # What decisions have put in force: the strategy, all those that runs may get, and whether that is by a draw.
    current: str | None = None
    served: list[str] = []
    has_experiment: bool = False


class OpportunitiesState(Struct):
    slots: dict[str, Slot] = {}
    # The experiments whose names an opportunity's command might otherwise suggest.
    used_names: dict[str, None] = {}


class Opportunities(Learner[OpportunitiesState]):
    name = "opportunities"
    needs = (Experiments,)
    hears = ("experiment_started", "experiment_ended", "strategy_dropped", "strategy_applied", "strategy_rolled_back")

    def __init__(self, agent: "Agent", state: OpportunitiesState) -> None:
        super().__init__(agent, state)
        self._changed: dict[str, None] = {}

    def learn(self, runs: Runs) -> None:
        is_free, has_slots = runs.has("strategy") & ~runs.has("experiment"), runs.has("other_slots")
        if not len(rows := (is_free | has_slots).nonzero()[0]):
            return
        own, agent = runs[rows], self.agent
        amounts = own.numbers("duration_ms").tolist(), own.numbers("cost_usd").tolist()
        facts = zip(own.keys("task").tolist(), own.values("context"), own.success.tolist(), *amounts, strict=True)
        flags = is_free[rows].tolist(), has_slots[rows].tolist()
        columns = zip(rows.tolist(), facts, own.values("slot"), own.values("strategy"), *flags, strict=True)
        for row, run, slot, strategy, is_undrawn, has_others in columns:
            agent.place = runs.places[row]
            if is_undrawn:
                self._add(run, slot or DEFAULT_SLOT, strategy)
            for other in runs.run(row).other_slots or () if has_others else ():
                if other.experiment is None:
                    self._add(run, other.slot, other.strategy)

    def handle(self, event: Event | Correction) -> None:
        slots = self.state.slots
        if isinstance(event, Tick | PolicySet):
            for slot in slots.values():
                self._review(slot)
        elif isinstance(event, Correction) and event.before and (run := event.after):
            for used in (run, *(run.other_slots or ())) if event.before.success != run.success else ():
                if used.experiment is None and used.strategy and (marked := slots.get(used.slot or DEFAULT_SLOT)):
                    marked.traffic.relabel(run, used.strategy)
                    self._changed[marked.advice.slot] = None
                    if marked.advice.choices:
                        self._review(marked)

    def hear(self, decision: Decision) -> None:
        """Randomised evidence outranks this learner's: a strategy that it took out of service is set aside."""
        before = self._served(decision.slot)
        if slot := self._follow(decision):
            dropped = [arm for name in before if name not in slot.served and (arm := slot.traffic.arms.get(name))]
            for arm in dropped:
                arm.set_aside_until = 2 * arm.runs + _SET_ASIDE_RUNS
            if dropped:
                self._review(slot)

    def reports(self) -> Iterator[Report]:
        changed, self._changed = self._changed, {}
        for name in changed:
            if (slot := self.state.slots[name]).traffic.runs:
                survey = self._survey(slot)
                choices = [as_it_stands(survey, choice) for choice in slot.advice.choices]
                yield Report(TrafficRow.KIND, name, TrafficRow(survey.in_use(), self._nominate(slot, survey), choices))
                yield Report(RankingsRow.KIND, name, RankingsRow(list(survey.rows())))

    def standing(self) -> dict[str, Any]:
        advised = {name: slot.advice for name, slot in self.state.slots.items() if slot.advice.choices}
        return {"recommendations": {name: list(map(list, answers(advice))) for name, advice in advised.items()}}

    def adopt(self, decisions: Sequence[Decision]) -> None:
        for name, slot in self.state.slots.items():
            slot.advice, slot.current, slot.served, slot.has_experiment = Advice(name), None, [], False
            self._changed[name] = None
        for decision in decisions:
            if decision.kind in self.hears:
                self._follow(decision)
            elif (advice := advice_of(decision)) and (advised := self._slot(advice.slot)):
                advised.advice = advice

    def current(self) -> list[Opportunity]:
        return [row for slot in self.state.slots.values() for row in self._nominate(slot, self._survey(slot))]

    def _served(self, name: str | None) -> list[str]:
        slot = self.state.slots.get(name or DEFAULT_SLOT)
        return slot.served if slot else []

    def _follow(self, decision: Decision) -> Slot | None:
        """Note what the decision puts in force, and return its slot."""
        if decision.experiment and decision.experiment.startswith(NAME_START):
            self.state.used_names = newest(self.state.used_names | {decision.experiment: None}, _USED_NAMES)
        if (state := slot_state_of(decision.evidence)) is None or (slot := self._slot(state.slot)) is None:
            return None
        slot.current, slot.has_experiment = state.strategy, state.experiment is not None
        slot.served = list(state.experiment.weights) if state.experiment else [state.strategy]
        self._changed[state.slot] = None
        return slot

    def _slot(self, name: str) -> Slot | None:
        slots = self.state.slots
        if name not in slots and len(slots) < MAX_SLOTS:
            slots[name] = Slot(Advice(name))
        return slots.get(name)

    def _add(self, run: RunFacts, slot_name: str, strategy: str) -> None:
        if slot := self.state.slots.get(slot_name) or self._slot(slot_name):
            slot.traffic.add(run, strategy)
            self._changed[slot_name] = None
            if slot.traffic.runs >= slot.next_review:
                self._review(slot)

    def _survey(self, slot: Slot) -> Survey:
        return Survey(slot.traffic, self.agent.policy, slot.current)

    def _nominate(self, slot: Slot, survey: Survey) -> list[Opportunity]:
        return [] if slot.has_experiment else nominate(survey, self.agent.name, slot.advice.slot, self.state.used_names)

    def _review(self, slot: Slot) -> None:
        traffic, name = slot.traffic, slot.advice.slot
        slot.next_review = traffic.runs + min(max(traffic.runs // 4, _FEWEST_RUNS_A_REVIEW), _MOST_RUNS_A_REVIEW)
        self._changed[name] = None
        traffic.tidy()
        if slot.advised_at == self.agent.place:
            # A second decision on one event would have the first one's id, so it waits for the next run.
            slot.next_review = traffic.runs + 1
            return
        if not slot.advice.choices and len(traffic.arms) < 2:
            return
        advice = advise(self._survey(slot), slot.advice)
        if set(advice.choices) != set(slot.advice.choices):
            slot.advice, slot.advised_at, best = advice, self.agent.place, advice.best()
            about = {"strategy": best.strategy, "confidence": best.confidence} if best else {}
            evidence = {ADVICE: advice, "runs": traffic.runs}
            self.agent.decide(RECOMMENDATION_CHANGED, name, advice.describe(), evidence, slot=name, **about)
