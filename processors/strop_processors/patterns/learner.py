"""The learner that gives every failure a pattern and a root cause, and says when a pattern is news."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from strop_processors.late_scores import Correction
from strop_processors.learner import Learner, Report
from strop_processors.patterns.frequency import SPIKE_EVIDENCE, SPIKE_ODDS, Frequency
from strop_processors.patterns.grouping import Group, Grouping
from strop_processors.patterns.pattern import SAMPLED_RUNS, Pattern
from strop_processors.patterns.reading import read
from strop_processors.patterns.tally import copied, count_run
from strop_processors.runs import Runs
from strop_schemas.decision import Decision
from strop_schemas.events import Event
from strop_schemas.events.corrections import RunMarked
from strop_schemas.events.policy import PolicySet
from strop_schemas.rows.patterns import PatternMergeRow, PatternRow, PatternTotalsRow, Tally
from strop_schemas.run import CI_SOURCE, Run

if TYPE_CHECKING:
    from strop_processors.agent import Agent

_SUMMARY_CHARS = 160


class PatternsState(Struct):
    grouping: Grouping = field(default_factory=Grouping)
    patterns: dict[str, Pattern] = {}
    # How many runs it has learned. Patterns count time in these.
    runs: int = 0
    without_text: Tally = field(default_factory=Tally)
    # All runs, from shortly before the first failed step: what runs with a failed step are compared with.
    watched: Tally | None = None


class Patterns(Learner[PatternsState]):
    """Every decision's subject is a pattern id, and its evidence holds `Pattern.describe()`.

    Kinds: `pattern_detected`, `pattern_spiked`, `pattern_returned`; and for a pattern that was reported,
    `pattern_merged` (evidence `into`), `pattern_withdrawn` (marks took it below the count), `pattern_reclassified`.
    """

    name = "patterns"

    def __init__(self, agent: "Agent", state: PatternsState) -> None:
        super().__init__(agent, state)
        self.grouping, self.patterns = state.grouping, state.patterns
        for group in self.grouping.groups.values():
            group.template = group.template.after_erasure()
        # The rows to write, and as None those to remove.
        self._changed: dict[str, tuple[Pattern, Group] | None] = {}
        self._has_new_totals = False

    def learn(self, runs: Runs) -> None:
        state = self.state
        before, state.runs = state.runs, state.runs + len(runs)
        self._has_new_totals = True
        has_steps = state.watched is not None or runs.has("failed_steps").any()
        for row, run in runs.each(None if has_steps else ~runs.success):
            if not run.success:
                if run.error is None or run.error.isspace():
                    runs.causes[row] = "unknown"
                    count_run(state.without_text, run)
                else:
                    pattern, group = self._count(run, run.error, before + row + 1)
                    runs.pattern_ids[row], runs.causes[row] = group.id, pattern.cause
            if has_steps:
                self._learn_steps(run, before + row + 1)

    def handle(self, event: Event | Correction) -> None:
        if isinstance(event, PolicySet) and any(name.startswith("pattern_") for name in event.changes):
            for pattern_id, pattern in self.patterns.items():
                self._review(pattern, self.grouping.groups[pattern_id])
        elif isinstance(event, Correction) and isinstance(event.event, RunMarked) and event.before and event.after:
            self._learn_mark(event.before, event.after, event.event.mark)

    def adopt(self, decisions: Sequence[Decision]) -> None:
        for decision in decisions:
            pattern = self.patterns.get(decision.subject)
            if pattern and decision.kind in ("pattern_detected", "pattern_withdrawn"):
                pattern.reported = decision.kind == "pattern_detected"
                self._changed[decision.subject] = pattern, self.grouping.groups[decision.subject]

    def reports(self) -> Iterator[Report]:
        changed, self._changed, state = self._changed, {}, self.state
        for pattern_id, found in changed.items():
            yield Report(PatternRow.KIND, pattern_id, found and self._row(*found))
        if self._has_new_totals and (self.grouping.messages or state.without_text != Tally()):
            totals = PatternTotalsRow(state.runs, copied(state.without_text), copied(state.watched or Tally()))
            yield Report(PatternTotalsRow.KIND, "", totals)
        self._has_new_totals = False

    def _row(self, pattern: Pattern, group: Group) -> PatternRow:
        return PatternRow(
            **pattern.describe(group),
            reported=pattern.reported,
            first_place=pattern.first_place,
            last_place=pattern.last_place,
            last_run=pattern.frequency.last,
            stops_after=max(pattern.frequency.longest_usual_gap, self.agent.policy.pattern_quiet_runs),
            tally=copied(pattern.tally),
        )

    def _learn_steps(self, run: Run, number: int) -> None:
        state = self.state
        if state.watched is not None:
            count_run(state.watched, run)
        elif run.failed_steps:
            state.watched = Tally()
            for recent, _ in self.agent.history():
                count_run(state.watched, recent)
        for step in run.failed_steps or ():
            self._count(run, step.error, number, step.tool)

    def _learn_mark(self, before: Run, after: Run, mark: str) -> None:
        if after.error is None or after.error.isspace():
            if before.success != after.success:
                count_run(self.state.without_text, before if after.success else after, -1 if after.success else 1)
                self._has_new_totals = True
            return
        group = self.grouping.find(after.error)
        if group is None or (before.success and after.run_id not in self.patterns[group.id].marks):
            if after.success or not before.success:
                return
            pattern, group = self._count(after, after.error, self.state.runs)
            self._has_new_totals = True
        else:
            pattern = self.patterns[group.id]
            # The run that an event carries may predate an earlier mark, which the pattern remembers.
            step = (pattern.marks.get(after.run_id) == "false-fail") - after.success
            group.count = max(0, group.count + step)
            pattern.ci_runs = max(0, pattern.ci_runs + step * (after.source == CI_SOURCE))
            count_run(pattern.tally, before if after.success else after, step)
        pattern.mark(after.run_id, mark)
        if pattern.reported and group.count < self.agent.policy.pattern_count:
            pattern.reported = False
            evidence = {"marked_run": after.run_id}
            self._decide("pattern_withdrawn", pattern, group, "Pattern withdrawn after marks", evidence)
        self._review(pattern, group)

    def _count(self, run: Run, error: str, number: int, tool: str | None = None) -> tuple[Pattern, Group]:
        """One occurrence, in the agent's run of this number."""
        reading = read(error, tool)
        group, place, news = self.grouping.add_read(reading), self.agent.place, None
        if self.grouping.gone:
            self._follow_merges()
        pattern = self.patterns.get(group.id)
        if pattern is None:
            pattern = self.patterns[group.id] = Pattern(Frequency(number), place, place, tool)
        elif pattern.last_place == place:
            # A step that fails again in the same run.
            group.count -= 1
            self._review(pattern, group)
            return pattern, group
        else:
            news = pattern.frequency.update(number, self.agent.policy.pattern_quiet_runs)
        found = self._changed[group.id] = pattern, group
        pattern.last_place = place
        count_run(pattern.tally, run)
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
            pattern.take_sample(run, reading.message)
        if news and pattern.reported:
            self._announce(news, pattern, group)
        if not pattern.reported or pattern.labelled != group.template.edits:
            self._review(pattern, group)
        return found

    def _review(self, pattern: Pattern, group: Group) -> None:
        """Bring a pattern's category and cause up to date, and report it if it has earned that."""
        policy = self.agent.policy
        before = {"category": pattern.category, "cause": pattern.cause}
        pattern.label(group, policy.pattern_categories)
        self._changed[group.id] = pattern, group
        if pattern.reported:
            if before != {"category": pattern.category, "cause": pattern.cause}:
                opening = f"Pattern now counts as {pattern.category}, cause {pattern.cause}"
                self._decide("pattern_reclassified", pattern, group, opening, {"before": before})
        elif group.count >= policy.pattern_count and group.confidence >= policy.pattern_confidence:
            pattern.reported = True
            opening = (
                f"New pattern ({pattern.category}), seen {group.count} times{' in a step' if pattern.tool else ''}"
            )
            self._decide("pattern_detected", pattern, group, opening, pattern.sampled())

    def _announce(self, news: str, pattern: Pattern, group: Group) -> None:
        seen = pattern.frequency
        if news == "return":
            evidence = {"quiet_runs": seen.gap, "usual_gap": seen.mean_gap, "threshold": seen.longest_usual_gap}
            self._decide("pattern_returned", pattern, group, f"Pattern is back after {seen.gap:,} runs", evidence)
            return
        opening = f"Pattern spiked to {seen.hits} in {seen.span:,} runs, from {seen.usual_rate:.2%}"
        evidence = {"spike_count": seen.hits, "spike_runs": seen.span, "usual_rate": seen.usual_rate}
        evidence |= {"log_likelihood": seen.evidence, "threshold": SPIKE_EVIDENCE, "odds": SPIKE_ODDS}
        self._decide("pattern_spiked", pattern, group, opening, evidence)

    def _follow_merges(self) -> None:
        """A merged pattern's ids point to the survivor. A forgotten one keeps its row only if it was reported."""
        gone, self.grouping.gone = self.grouping.gone, []
        for group in gone:
            pattern, survivor = self.patterns.pop(group.id), self.grouping.current(group.id)
            if survivor is not None or not pattern.reported:
                self._changed[group.id] = None
            if survivor is None:
                continue
            self.patterns[survivor.id].absorb(pattern)
            for former_id in (group.id, *group.former_ids):
                self.agent.report(PatternMergeRow.KIND, former_id, PatternMergeRow(survivor.id))
            if pattern.reported:
                opening = f"Pattern merged into {survivor.id}"
                self._decide("pattern_merged", pattern, group, opening, {"into": survivor.id})

    def _decide(self, kind: str, pattern: Pattern, group: Group, opening: str, evidence: dict[str, Any]) -> None:
        template = str(group)
        summary = f"{opening}: {template[:_SUMMARY_CHARS]}{'…' if len(template) > _SUMMARY_CHARS else ''}"
        self.agent.decide(kind, group.id, summary, pattern.describe(group) | evidence, confidence=group.confidence)
