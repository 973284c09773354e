"""The randomised trial of one lesson: runs that were given it against runs that it was withheld from."""

from math import log

from strop_processors.experiments.holds import FALSE_HOLD_ODDS
from strop_processors.lessons.checks import LessonCheck
from strop_processors.outcomes.bet import WORSE, Bet, stake_and_exposure
from strop_processors.outcomes.evidence import BROAD, confidence_of, evidence_needed
from strop_processors.outcomes.imbalance import Imbalance
from strop_schemas.policy import Policy

MIN_RUNS = 100
_WRONG_SPLIT = log(FALSE_HOLD_ODDS)


class Canary:
    """Runs do not log the draw's chance, so it is fixed for the canary's life."""

    __slots__ = ("bet", "ci_runs", "runs", "share", "since", "split", "until")

    def __init__(self, share: float, place: int) -> None:
        self.share, self.bet, self.split = share, Bet(BROAD), Imbalance()
        self.runs = self.ci_runs = 0
        # The places between which it counted runs.
        self.since = self.until = place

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
        return self.runs >= MIN_RUNS and self.bet.reaches(needed, -policy.lesson_margin) and not self.is_lopsided

    def harms(self, policy: Policy) -> bool:
        return self.bet.reaches(evidence_needed(policy.lesson_confidence), side=WORSE)

    def checks(self, policy: Policy) -> list[LessonCheck]:
        confidence, bar = confidence_of(self.bet.evidence(-policy.lesson_margin)), policy.lesson_confidence
        return [
            LessonCheck.at_least("canary_runs", self.runs, MIN_RUNS),
            LessonCheck.holds("canary_split_as_drawn", not self.is_lopsided),
            LessonCheck("canary_no_worse", confidence, bar, confidence > bar),
        ]
