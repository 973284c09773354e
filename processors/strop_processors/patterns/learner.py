"""The learner that gives every failure a pattern and a root cause, and says when a pattern is news."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from strop_processors.learner import Findings, Learner, Report
from strop_processors.patterns.grouping import Group, Grouping
from strop_processors.patterns.pattern import SAMPLED_RUNS, Pattern
from strop_processors.patterns.rhythm import SPIKE_EVIDENCE, SPIKE_ODDS
from strop_schemas.decision import Decision
from strop_schemas.events import Event
from strop_schemas.events.corrections import RunMarked, RunScored
from strop_schemas.events.policy import PolicySet
from strop_schemas.run import CI_SOURCE, Run

if TYPE_CHECKING:
    from strop_processors.agent import Agent

_SUMMARY_CHARS = 160


class Patterns(Learner):
    """Every decision's subject is a pattern id, and its evidence holds `Pattern.describe()`.

    Kinds: `pattern_detected`, `pattern_spiked`, `pattern_returned`; and for a pattern that was reported,
    `pattern_merged` (evidence `into`), `pattern_withdrawn` (marks took it below the count), `pattern_reclassified`.
    """

    __slots__ = ("changed", "forgotten", "grouping", "patterns")

    def __init__(self, agent: "Agent") -> None:
        super().__init__(agent)
        self.grouping = Grouping()
        self.patterns: dict[str, Pattern] = {}
        # The rows to write, and as None those to remove.
        self.changed: dict[str, Pattern | None] = {}
        self.forgotten = 0

    def pattern_of(self, run: Run) -> Pattern | None:
        """The current pattern of a failure that was learned earlier, unless it is forgotten."""
        group = self.grouping.find(run.error) if run.error else None
        return self.patterns[group.id] if group else None

    def learn_failure(self, run: Run, findings: Findings) -> None:
        if run.error is None or run.error.isspace():
            findings.cause = "unknown"
            return
        pattern = self._count(run, run.error, findings.place)
        findings.pattern_id, findings.cause = pattern.group.id, pattern.cause

    def correct(self, before: Run, after: Run, event: RunMarked | RunScored) -> None:
        if not isinstance(event, RunMarked) or after.error is None or after.error.isspace():
            return
        pattern = self.pattern_of(after)
        if pattern is None or (before.success and after.run_id not in pattern.marks):
            if after.success or not before.success:
                return
            pattern = self._count(after, after.error, self.agent.place)
        else:
            # The run that an event carries may predate an earlier mark, which the pattern remembers.
            step = (pattern.marks.get(after.run_id) == "false-fail") - after.success
            pattern.group.count = max(0, pattern.group.count + step)
            pattern.ci_runs = max(0, pattern.ci_runs + step * (after.source == CI_SOURCE))
        pattern.mark(after.run_id, event.mark)
        if pattern.reported and pattern.group.count < self.agent.policy.pattern_count:
            pattern.reported = False
            self._decide("pattern_withdrawn", pattern, "Pattern withdrawn after marks", {"marked_run": after.run_id})
        self._review(pattern)

    def handle(self, event: Event) -> None:
        if isinstance(event, PolicySet) and any(name.startswith("pattern_") for name in event.changes):
            for pattern in self.patterns.values():
                self._review(pattern)

    def adopt(self, decisions: Sequence[Decision]) -> None:
        for decision in decisions:
            pattern = self.patterns.get(decision.subject)
            if pattern and decision.kind in ("pattern_detected", "pattern_withdrawn"):
                pattern.reported = decision.kind == "pattern_detected"
                self.changed[decision.subject] = pattern

    def reports(self) -> Iterator[Report]:
        changed, self.changed, self.forgotten = self.changed, {}, 0
        for pattern_id, pattern in changed.items():
            if pattern is None:
                yield Report("pattern", pattern_id, None)
                continue
            rhythm = pattern.rhythm
            state = {
                "reported": pattern.reported,
                "last_place": rhythm.last,
                "longest_usual_gap": rhythm.longest_usual_gap,
            }
            yield Report("pattern", pattern_id, pattern.describe() | state)

    def footprint(self) -> int:
        return 4_000 * (len(self.patterns) + self.forgotten) + 300 * (len(self.grouping.by_key) + len(self.changed))

    def _count(self, run: Run, error: str, place: int) -> Pattern:
        group = self.grouping.add(error)
        if self.grouping.gone:
            self._follow_merges()
        policy, news = self.agent.policy, None
        pattern = self.patterns.get(group.id)
        if pattern is None:
            pattern = self.patterns[group.id] = Pattern(group, place)
        else:
            news = pattern.rhythm.update(place, policy.pattern_quiet_runs)
        self.changed[group.id] = pattern
        if (moment := run.timestamp) is not None:
            if pattern.last_seen is None or moment >= pattern.last_seen:
                pattern.last_seen = moment
            if pattern.first_seen is None or moment < pattern.first_seen:
                pattern.first_seen = moment
        if run.source == CI_SOURCE:
            pattern.ci_runs += 1
            if pattern.ci_runs == 1:
                pattern.labelled = -1
        if len(pattern.sample) < SAMPLED_RUNS:
            pattern.take_sample(run)
        if news and pattern.reported:
            self._announce(news, pattern)
        if not pattern.reported or pattern.labelled != group.template.edits:
            self._review(pattern)
        return pattern

    def _review(self, pattern: Pattern) -> None:
        """Bring a pattern's category and cause up to date, and report it if it has earned that."""
        policy, group = self.agent.policy, pattern.group
        before = {"category": pattern.category.name, "cause": pattern.cause}
        pattern.label(policy.pattern_categories)
        self.changed[group.id] = pattern
        if pattern.reported:
            if before != {"category": pattern.category.name, "cause": pattern.cause}:
                opening = f"Pattern now counts as {pattern.category.name}, cause {pattern.cause}"
                self._decide("pattern_reclassified", pattern, opening, {"before": before})
        elif group.count >= policy.pattern_count and group.confidence >= policy.pattern_confidence:
            pattern.reported = True
            opening = f"New pattern ({pattern.category.name}), seen {group.count} times"
            self._decide("pattern_detected", pattern, opening, pattern.sampled())

    def _announce(self, news: str, pattern: Pattern) -> None:
        rhythm = pattern.rhythm
        if news == "return":
            evidence = {
                "quiet_runs": rhythm.gap,
                "usual_gap": rhythm.mean_gap.get(),
                "threshold": rhythm.longest_usual_gap,
            }
            self._decide("pattern_returned", pattern, f"Pattern is back after {rhythm.gap:,} runs", evidence)
            return
        opening = f"Pattern spiked to {rhythm.hits} in {rhythm.span:,} runs, from {rhythm.usual_rate:.2%}"
        evidence = {"spike_count": rhythm.hits, "spike_runs": rhythm.span, "usual_rate": rhythm.usual_rate}
        evidence |= {"log_likelihood": rhythm.evidence, "threshold": SPIKE_EVIDENCE, "odds": SPIKE_ODDS}
        self._decide("pattern_spiked", pattern, opening, evidence)

    def _follow_merges(self) -> None:
        """A merged pattern's ids point to the survivor. A forgotten one keeps its row only if it was reported."""
        gone, self.grouping.gone = self.grouping.gone, []
        for group in gone:
            pattern = self.patterns.pop(group.id)
            if group.survivor is not None:
                self._merge(pattern, group.current())
            elif pattern.reported:
                self.forgotten += 1
            else:
                self.changed[group.id] = None

    def _merge(self, pattern: Pattern, survivor: Group) -> None:
        group = pattern.group
        self.patterns[survivor.id].absorb(pattern)
        self.changed[group.id] = None
        for former_id in (group.id, *group.former_ids):
            self.agent.report("pattern_merge", former_id, {"into": survivor.id})
        if pattern.reported:
            self._decide("pattern_merged", pattern, f"Pattern merged into {survivor.id}", {"into": survivor.id})

    def _decide(self, kind: str, pattern: Pattern, opening: str, evidence: dict[str, Any]) -> None:
        described = pattern.describe()
        template = described["template"]
        summary = f"{opening}: {template[:_SUMMARY_CHARS]}{'…' if len(template) > _SUMMARY_CHARS else ''}"
        self.agent.decide(kind, pattern.group.id, summary, described | evidence, confidence=pattern.group.confidence)
