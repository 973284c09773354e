"""Seeded histories with events of every type, some of which make no sense."""

import random
from datetime import UTC, datetime, timedelta

from strop_schemas.errors import BadEvent
from strop_schemas.json_codec import parse_fields
from tests.support.folding import Folding

AGENTS = ("a", "b")
TASKS = [f"task-{number}" for number in range(8)]
STRATEGIES = ("old", "new", "odd")
RATES = {"old": 0.3, "new": 0.98, "odd": 0.1}
ERRORS = (
    "Timeout after {}s",
    "AssertionError: expected {} but got 2",
    "ConnectionError: connection refused by 10.0.0.{}",
    "Traceback (most recent call last):\n  File \"tool.py\", line {}, in call\nKeyError: 'user'",
    "cannot parse the reply of tool {}",
    " ",
)
# Low thresholds, so that a few hundred runs lead to most kinds of decision.
SETTINGS = {
    "auto_apply": (True, True, False),
    "min_sample": (1, 10),
    "min_confidence": (0.5, 0.9),
    "min_success": (0, 0.6),
    "max_sample": (0, 60),
    "settle_runs": (0, 0, 5),
    "max_applications": (0, 1, 3),
    "guard_runs": (0, 40, 1_000),
    "cost_weight": (0, 0.3),
    "pattern_count": (1, 5),
    "pattern_quiet_runs": (1, 30),
    "pattern_categories": ([], [{"name": "tools", "phrases": ["tool"], "cause": "environment"}]),
    "test_suite": (True, False),
    "flaky_window": (32, 64),
    "flaky_model": (True, False),
    "quarantine": (True, False),
    "quarantine_failures": (1, 2),
    "quarantine_builds": (2, 5),
    "release_builds": (1, 5),
    "release_days": (1, 30),
    "baseline_runs": (10, 100),
    "lesson_approval": (True, False),
    "lesson_canary": (True, False),
    "lesson_canary_runs": (100, 1_000),
    "lesson_confidence": (0.5, 0.9),
    "lesson_min_trust": (0.1, 0.45),
}


class MixedEvents:
    """Folds as it goes, so that an event can name an earlier run, proposal, application or lesson."""

    def __init__(self, seed):
        self.rng, self.folding, self.events = random.Random(seed), Folding(), []
        self.now, self.revision = datetime(2026, 1, 1, tzinfo=UTC), 0

    def add(self, step, agent=None):
        """`step` is "runs", "repeat" or the type of an event."""
        self.agent = agent or self.rng.choices(AGENTS, (5, 1))[0]
        if step == "runs":
            events = self._runs()
        elif step == "repeat":
            events = self.rng.sample(self.events, min(5, len(self.events)))
        else:
            events = [{"type": step, "agent": self.agent, "event_id": str(len(self.events))} | self._others()[step]]
        events = list(filter(_is_well_formed, events))
        proposals = len(self._decided("strategy_proposed"))
        self.events += events
        self.folding.feed(events)
        if len(self._decided("strategy_proposed")) > proposals:
            self.add(self.rng.choice(("proposal_approved", "proposal_rejected")), self.agent)
        elif step == "proposal_approved" and self.rng.random() < 0.4:
            self.add("rollback_requested", self.agent)

    def _runs(self):
        rng, started = self.rng, self._earlier("experiment_started")
        self.rates = RATES if rng.random() < 0.75 else {name: rng.choice((0, 0.5, 1)) for name in STRATEGIES}
        self.revision += rng.random() < 0.5
        is_judged = rng.random() < 0.3
        drawn = started[-1] if started and rng.random() < 0.8 else None
        shared = {"agent": self.agent, "revision": f"v{self.revision}"}
        shared |= {"experiment": drawn["experiment"], "slot": drawn["slot"]} if drawn else {}
        shared |= self._sometimes(0.3, source="ci") | self._sometimes(0.1, experiment="unheard of")
        names, lessons = drawn["strategies"] if drawn else STRATEGIES, self._lessons()
        events = []
        for _ in range(rng.choice((1, 20, 100))):
            number = len(self.events) + len(events)
            events.append(run := self._run(number, names, lessons) | shared)
            if "source" in run:
                run["context"] = run.get("context", {}) | {"build": str(number // 20)}
            if is_judged and rng.random() < 0.3:
                events.append({"type": "run_scored", "agent": self.agent} | self._score(number))
        return events

    def _score(self, number):
        """Of a run shortly before this one, or just after."""
        fields = {"run_id": f"r{max(0, number - self.rng.randint(-3, 60))}", "score": self.rng.random()}
        return fields | self._sometimes(0.3, name="judge")

    def _run(self, number, names, lessons):
        rng = self.rng
        strategy, task = rng.choice(names), rng.choice(TASKS)
        success = rng.random() < (0.7 if task == TASKS[0] else self.rates[strategy])
        error = ERRORS[TASKS.index(task) % len(ERRORS)].format(rng.randrange(99))
        other_slot = {"slot": "model", "strategy": rng.choice(STRATEGIES), "experiment": self._experiment()}
        return (
            {"run_id": f"r{number}", "success": success}
            | self._sometimes(0.95, strategy=strategy)
            | self._sometimes(0.9, task=task)
            | self._sometimes(0.05 if success else 0.9, error=error)
            | self._sometimes(
                0.7, duration_ms=rng.choices((0, 100, 110, 1e9), (1, 30, 30, 1))[0], cost_usd=rng.choice((0, 0.02))
            )
            | self._sometimes(0.5, score=rng.choice((0, 1, rng.random())), timestamp=self.now.isoformat())
            | self._sometimes(
                0.6,
                context={
                    "tier": rng.choice(("free", "pro")),
                },
            )
            | self._sometimes(0.1, scores={"judge": rng.random()})
            | self._sometimes(0.05, failed_steps=[{"tool": "search", "error": error + "!"}])
            | self._sometimes(0.9, sticky_key=f"user-{strategy}-{rng.randrange(400)}")
            | self._sometimes(0.02, weights={name: rng.choice((0, 0.5, 1)) for name in names})
            | self._sometimes(0.1, other_slots=[other_slot])
            | self._sometimes(0.6, **{rng.choice(("lessons", "withheld_lessons")): [rng.choice(lessons)]})
        )

    def _others(self):
        """The fields of one event of each type."""
        rng, pick = self.rng, self.rng.choice
        self.now += timedelta(hours=pick((0, 1, 1, 50, -2)))
        run_id = f"r{max(0, len(self.events) - rng.randint(-3, 100))}"
        won = pick(self._decided("experiment_won")[-2:] or [None])
        proposal = {"experiment": won.experiment if won else "e0", "strategy": won.strategy if won else "new"}
        applied = pick([it.decision_id for it in self._decided("strategy_applied")[-2:]] or ["unknown"])
        lesson, task, cycle = {"lesson_id": pick(self._lessons())}, {"task": pick(TASKS)}, rng.randint(1, 3)
        text = {"text": f"Advice {rng.randrange(4)}."} | self._sometimes(0.3, **task)
        return {
            "experiment_started": {"experiment": f"e{rng.randrange(20)}", "baseline": pick(("old", "old", "new"))}
            | {"strategies": STRATEGIES[: pick((2, 3))], "slot": pick(("default", "default", "model"))}
            | pick(({}, {}, {"allocation": "adaptive"}, {"sticky": True}, {"outcome": "score"}))
            | pick(({}, {}, {}, {"goal": "cost"}, {"ramp": [0.3, 0.5]}, {"where": {"tier": "pro"}}, {"per": ["tier"]}))
            | self._sometimes(0.2, limits=["duration_ms<=2x"])
            | self._sometimes(0.8, min_sample=10),
            "experiment_set": {"experiment": self._experiment(), "ramp": pick(([0.7], [0.2, 0.8]))},
            "experiment_stopped": {"experiment": self._experiment()},
            "proposal_approved": proposal,
            "proposal_rejected": proposal,
            "rollback_requested": pick(({"decision_id": applied}, {"cycle": cycle})),
            "policy_set": {name: pick(SETTINGS[name]) for name in rng.sample(list(SETTINGS), pick((1, 8, 20)))},
            "tick": {"timestamp": self.now.isoformat()} | pick(({}, {}, {"cycle": cycle}, {"new_baseline": True})),
            "cycle_failed": {"timestamp": self.now.isoformat(), "cause": "no answer"},
            "run_scored": self._score(len(self.events)),
            "run_marked": {"run_id": run_id, "mark": pick(("false-fail", "false-pass", "confirmed-bug"))},
            "task_labelled": task
            | {"flaky": pick((True, False))}
            | self._sometimes(0.5, history="".join(rng.choices("PF", k=pick((1, 20))))),
            "quarantine_released": task,
            "lesson_suggested": text | self._sometimes(0.5, run_ids=[run_id]),
            "lesson_added": text | {"canary": pick((True, False))},
            "lesson_approved": lesson | {"skip_canary": pick((True, False))},
            "lesson_rejected": lesson,
            "lesson_forgotten": lesson,
            "lessons_rolled_back": {"batch": cycle},
            "regression_accepted": self._sometimes(0.3, measure="success"),
            "rejected": {"origin": "line 1", "cause": "not JSON"},
        }

    def _sometimes(self, chance, **fields):
        return fields if self.rng.random() < chance else {}

    def _earlier(self, event_type):
        """Those of this agent that the fold accepted."""
        pairs = zip(self.events, self.folding.outcomes, strict=True)
        accepted = (event for event, outcome in pairs if "type" in event and not isinstance(outcome, str))
        return [event for event in accepted if (event["type"], event["agent"]) == (event_type, self.agent)]

    def _decided(self, kind):
        return [decision for decision in self.folding.decided(kind) if decision.agent == self.agent]

    def _experiment(self):
        started = self._decided("experiment_started")
        return started[-1].experiment if started else "e0"

    def _lessons(self):
        return [*sorted(self.folding.reports("lesson", self.agent)), "unknown"]


def _is_well_formed(fields):
    """Anything else is rejected before it reaches the fold."""
    try:
        parse_fields(fields)
    except BadEvent:
        return False
    return True


def mixed_events(seed, steps):
    history = MixedEvents(seed)
    for step in steps:
        history.add(step)
    return history
