"""The randomised trial of one lesson: runs that were given it against runs that it was withheld from."""

from math import log
from typing import Literal

from msgspec import Struct, field

from strop_processors.outcomes.bet import WORSE, Bet, stake_and_exposure
from strop_processors.outcomes.evidence import BROAD, confidence_of, evidence_needed
from strop_processors.outcomes.imbalance import Imbalance
from strop_schemas.policy import Policy

MIN_RUNS = 100
# An active lesson that is tested again stays in most briefs.
RETEST_SHARE = 0.8
_WRONG_SPLIT = log(1_000)


class LessonCheck(Struct, frozen=True):
    """One bar that a lesson must clear."""

    name: str
    meaning: str
    value: float | bool
    relation: Literal["is", "above", "at least"]
    threshold: float | bool
    passed: bool


def at_least(name: str, meaning: str, value: float, threshold: float) -> LessonCheck:
    return LessonCheck(name, meaning, float(value), "at least", float(threshold), value >= threshold)


def holds(name: str, meaning: str, value: bool) -> LessonCheck:
    return LessonCheck(name, meaning, value, "is", True, value)


class Canary(Struct):
    """A new lesson must be shown to help. One that was active, and is tested again, need only do no harm."""

    # Runs do not log the draw's chance, so it is fixed for the canary's life.
    share: float
    # The places between which it counted runs.
    since: int
    until: int = 0
    is_retest: bool = False
    bet: Bet = field(default_factory=lambda: Bet(BROAD))
    split: Imbalance = field(default_factory=Imbalance)
    runs: int = 0
    ci_runs: int = 0

    def add(self, given: bool, surprise: float, is_ci: bool, place: int) -> None:
        """`surprise` is the outcome less what was predicted for the task."""
        stake, exposure = stake_and_exposure(given, self.share)
        self.bet.add(stake * surprise, exposure)
        self.split.excess += given - self.share
        self.split.variance += self.share * (1.0 - self.share)
        self.runs += 1
        self.ci_runs += is_ci
        self.until = place

    def swap(self, given: bool, before: float, after: float) -> None:
        stake, exposure = stake_and_exposure(given, self.share)
        self.bet.remove(stake * before, exposure)
        self.bet.add(stake * after, exposure)

    @property
    def is_lopsided(self) -> bool:
        """As when an agent reports `lessons` and leaves out `withheld_lessons`."""
        return self.split.reaches(_WRONG_SPLIT)

    def passes(self, policy: Policy) -> bool:
        needed = evidence_needed(policy.lesson_confidence)
        return self.runs >= MIN_RUNS and self.bet.reaches(needed, self._bar(policy)) and not self.is_lopsided

    def harms(self, policy: Policy) -> bool:
        return self.bet.reaches(evidence_needed(policy.lesson_confidence), side=WORSE) and not self.is_lopsided

    def checks(self, policy: Policy) -> list[LessonCheck]:
        confidence, bar = confidence_of(self.bet.evidence(self._bar(policy))), policy.lesson_confidence
        name, claim = ("canary_no_worse", "no worse") if self.is_retest else ("canary_helps", "better")
        return [
            at_least("canary_runs", "Runs in its canary", self.runs, MIN_RUNS),
            holds("canary_split_as_drawn", "The canary's runs are split as drawn", not self.is_lopsided),
            LessonCheck(name, f"Confidence that runs given it do {claim}", confidence, "above", bar, confidence > bar),
        ]

    def _bar(self, policy: Policy) -> float:
        return -policy.lesson_margin if self.is_retest else 0.0
