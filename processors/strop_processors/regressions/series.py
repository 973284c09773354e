"""Watches one measure of one agent for a change of level.

A CUSUM over blocks of runs is the cheap first look. When it fires, the likeliest start of the change is found, and the
runs since then are tested against all the earlier ones, task by task. Only that test decides.
"""

from collections.abc import Iterable, Iterator
from math import sqrt
from typing import Literal, NamedTuple, Self

import numpy as np
from msgspec import Struct, field
from msgspec.structs import astuple
from numpy.typing import NDArray

from strop_processors.regressions.measures import Floats, Scale
from strop_processors.regressions.reference import Reference, evidence_of
from strop_processors.task_search import Tasks, find

BLOCK = 10
# The runs that are needed first, and how far back a change can begin.
WARM_UP, WINDOW = 40, 2_000
# Expectations are worked out again when the runs have doubled, or after this many.
_REFRESH_RUNS = 2_000
# The evidence that a change needs, and that the end of a regression does.
CHANGE_EVIDENCE, RECOVERY_EVIDENCE = 11.0, 5.0
# The CUSUM, in standard deviations of a block: what each is forgiven, where it fires, and where it then resumes.
_ALLOWANCE, _FIRES, _RESUMES = 0.15, 7.0, 5.0
# The test is spared unless a plain z-score comes this close to what it needs.
_ROUGHLY = 0.88
_BLOCKS_FOR_NOISE, _STRETCHES = 40, 30
_WORSE, _BETTER = 1, -1

Kind = Literal["worsened", "improved", "recovered"]


class Points(Struct, frozen=True):
    """Runs in the order in which they came."""

    losses: NDArray[np.float32] = field(default_factory=lambda: np.empty(0, np.float32))
    tasks: Tasks = field(default_factory=lambda: np.empty(0, np.uint32))
    places: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.losses)

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(self.losses[rows], self.tasks[rows], self.places[rows])

    def __add__(self, later: Self) -> Self:
        return type(self)(*map(np.concatenate, zip(astuple(self), astuple(later), strict=True)))

    def added_to(self, reference: Reference) -> Reference:
        return reference.plus(self.tasks, self.losses.astype(np.float64))


class Shift(NamedTuple):
    """A change of level. `expected` is the mean loss that the same tasks had before."""

    kind: Kind
    since_place: int
    runs: int
    expected: float
    observed: float
    evidence: float
    new_task_share: float
    # The row of the window from which it was tested, and what it was tested against.
    start: int
    reference: Reference


class Series(Struct):
    """During a regression nothing joins `settled`, so the level before it stays the one to return to."""

    # The runs of the present level: the latest one by one, and the older ones summed.
    window: Points = field(default_factory=Points)
    settled: Reference = field(default_factory=Reference)
    # For each block of the window that has been looked at, its loss above what was expected then.
    excesses: list[float] = []
    # What the first look expects of each task and of a new one, and the standard deviation of a block's excess.
    tasks: Tasks = field(default_factory=lambda: np.empty(0, np.uint32))
    expected: Floats = field(default_factory=lambda: np.empty(0))
    usual: float = 0.0
    noise: float = 0.0
    runs_to_refresh: int = WARM_UP
    # The reference's mean loss, over the tasks as they came.
    mean: float = 0.0
    rising: float = 0.0
    falling: float = 0.0
    # How many times more the sums over stretches of so many runs vary than those of independent runs would.
    streakiness: float = 1.0
    stretch: int = BLOCK
    # During a regression: the excess of a run when it was announced, and lately. Otherwise 0.
    announced: float = 0.0
    level: float = 0.0

    def add(self, points: Points, scale: Scale, least: float) -> Iterator[Shift]:
        """Stops at each shift, which the caller must `follow` or `discard`. `least` is the smallest that matters."""
        self.window += points
        if not self.excesses and len(self.window) < WARM_UP + scale.runs_to_worsen:
            # No shift can show yet, and many agents never get further.
            return
        while (blocks := min(self.waiting, self.runs_to_refresh) // BLOCK) > 0:
            excesses = iter(self._next_excesses(blocks))
            while side := self._screen(excesses, least):
                if shift := self._test(side, scale, least):
                    yield shift
                    break
            if self.runs_to_refresh <= 0:
                if self.announced and self.seen >= WINDOW and self._mean_excess() < least / 2:
                    # Too slight a regression leaves no sharp recovery to find.
                    yield self._compare(0, "recovered", least, scale)[0]
                self._refresh()

    def follow(self, shift: Shift) -> None:
        excess = max(1e-9, shift.observed - shift.expected)
        settled = Reference() if shift.kind == "improved" else shift.reference
        self._restart(shift.start, settled, excess if shift.kind == "worsened" else 0.0)

    def discard(self, shift: Shift) -> None:
        """Forget the runs that showed it."""
        self.window = self.window[: shift.start] + self.window[self.seen :]
        del self.excesses[shift.start // BLOCK :]
        self.rising = self.falling = 0.0

    def amend(self, place: int, loss: float) -> None:
        """A run's outcome was corrected. One that has left the window stays as it was."""
        for row in np.flatnonzero(self.window.places == place).tolist():
            losses = self.window.losses.copy()
            if row < self.seen and self.noise:
                self.excesses[row // BLOCK] += loss - float(losses[row])
            losses[row] = loss
            self.window = Points(losses, self.window.tasks, self.window.places)

    def accept(self) -> None:
        """Make the runs since the regression began the reference."""
        self._restart(0, Reference(), 0.0)

    def recent(self, runs: int) -> tuple[float, float, int]:
        """The mean loss of the latest runs, what their tasks had before, and how many they are."""
        excesses = self.excesses[-runs // BLOCK :]
        losses = self.window.losses[self.seen - BLOCK * len(excesses) : self.seen]
        observed = float(losses.mean(dtype=np.float64)) if excesses else 0.0
        return observed, observed - sum(excesses) / max(1, len(losses)), len(losses)

    def losses_at(self, places: Iterable[int]) -> Floats:
        """Of the runs at these places, with NaN for one that the window has not seen."""
        seen = self.window[: self.seen]
        known = dict(zip(seen.places.tolist(), seen.losses.tolist(), strict=True))
        return np.array([known.get(place) for place in places], float)

    @property
    def waiting(self) -> int:
        """How many of the runs that were added have not been looked at."""
        return len(self.window) - self.seen

    @property
    def runs_to_next_look(self) -> int:
        """Fewer runs than this cannot show a shift."""
        return BLOCK - self.waiting + (0 if self.noise else self.runs_to_refresh)

    @property
    def seen(self) -> int:
        return BLOCK * len(self.excesses)

    def _mean_excess(self) -> float:
        return float(np.mean(self.excesses)) / BLOCK

    def _bar(self, side: int, least: float) -> float:
        """The excess of a run that a change must be shown to pass."""
        if not self.announced:
            return 0.0
        return self.announced + max(least, self.announced / 2) if side == _WORSE else max(least, self.level / 3)

    def _next_excesses(self, blocks: int) -> list[float]:
        if not self.noise:
            return [0.0] * blocks
        part = slice(self.seen, self.seen + BLOCK * blocks)
        rows, is_known = find(self.tasks, self.window.tasks[part])
        residuals = self.window.losses[part] - np.where(is_known, self.expected[rows], self.usual)
        return np.add.accumulate(residuals.reshape(blocks, BLOCK), axis=1)[:, -1].tolist()  # type: ignore[no-any-return]

    def _screen(self, excesses: Iterator[float], least: float) -> int:
        """Looks at block after block, and stops at one that fires. Returns the side that fired, or 0."""
        allowance = max(_ALLOWANCE * self.noise, 0.0 if self.announced else BLOCK * least / 2)
        high, low = BLOCK * self._bar(_WORSE, least) + allowance, BLOCK * self._bar(_BETTER, least) - allowance
        rising, falling, fires, side, taken = self.rising, self.falling, _FIRES * self.noise, 0, []
        for excess in excesses:
            taken.append(excess)
            if not fires:
                continue
            if (rising := rising + excess - high) < 0.0:
                rising = 0.0
            if (falling := falling + low - excess) < 0.0:
                falling = 0.0
            if rising > fires:
                side, rising = _WORSE, _RESUMES * self.noise
                break
            if falling > fires:
                side, falling = _BETTER, _RESUMES * self.noise
                break
        self.rising, self.falling = rising, falling
        self.excesses += taken
        self.runs_to_refresh -= BLOCK * len(taken)
        return side

    def _test(self, side: int, scale: Scale, least: float) -> Shift | None:
        kind: Kind = "worsened" if side == _WORSE else "recovered" if self.announced else "improved"
        bar, needed = self._bar(side, least), RECOVERY_EVIDENCE if kind == "recovered" else CHANGE_EVIDENCE
        earliest = max(len(self.excesses) - WINDOW // BLOCK, 0 if len(self.settled.tasks) else WARM_UP // BLOCK)
        if self.announced:
            self.level = self._mean_excess()
        tails = np.add.accumulate(side * (np.array(self.excesses[earliest:][::-1]) - BLOCK * bar))
        if not len(tails):
            return None
        scores = tails / np.sqrt(np.arange(1, len(tails) + 1))
        runs = BLOCK * (int(scores.argmax()) + 1)
        lasts = scale.runs_to_improve if kind == "improved" else scale.runs_to_worsen
        if runs < lasts or scores.max() < _ROUGHLY * sqrt(2 * needed) * self.noise:
            return None
        shift, residuals = self._compare(self.seen - runs, kind, bar, scale)
        excess, latest = float(residuals.mean()), float(residuals[runs // 2 :].mean())
        matters = excess < least if kind == "recovered" else side * excess >= least and side * latest >= least / 2
        if not matters or shift.evidence < needed:
            return None
        # Tasks that ran once were tested as new ones. If their one earlier run explains the change, it is none.
        since = self.window[shift.start : self.seen]
        paired = shift.reference.paired_excess(since.tasks, since.losses)
        return shift if kind == "recovered" or paired is None or side * paired >= side * excess / 2 else None

    def _compare(self, start: int, kind: Kind, bar: float, scale: Scale) -> tuple[Shift, Floats]:
        """The runs from `start` on against those before. Also gives each run's excess."""
        side = _WORSE if kind == "worsened" else _BETTER
        before, since = self.window[:start], self.window[start : self.seen]
        reference = self.settled if self.announced else before.added_to(self.settled)
        expectation = reference.expect(since.tasks)
        residuals, usual_variance = since.losses - expectation.losses, float(expectation.variances.mean())
        # If nothing changed, both sides tell of the noise. A short past may have been spotless by luck.
        own_variance, weight = float(residuals.var()), len(since) / (len(since) + float(reference.runs.sum()))
        if self.announced or scale.is_amount:
            # The reference says too little of a fallen agent's noise, or of a few time-outs.
            own_variance, weight = max(own_variance, 0.0 if scale.is_amount else bar * (1.0 - bar)), 1.0
        variance = len(since) * (usual_variance + weight * max(0.0, own_variance - usual_variance))
        # Doubt about the reference, repeated tasks and outcomes that come in streaks all make runs count for less.
        self._measure_streaks(start, reference)
        inflation = max(1.0, expectation.total_variance / (len(since) * usual_variance), self.streakiness)
        evidence = evidence_of(side * float((residuals - bar).sum()), variance) / inflation
        # To the run: where the excess over half its new level starts to add up.
        head = side * (residuals[: 2 * BLOCK] - (residuals.mean() + self.announced) / 2)
        first = int(np.add.accumulate(head[::-1])[::-1].argmax())
        expected, observed = (float(it[first:].mean(dtype=np.float64)) for it in (expectation.losses, since.losses))
        place, runs, new_tasks = int(since.places[first]), len(since) - first, expectation.new_share
        return Shift(kind, place, runs, expected, observed, evidence, new_tasks, start, reference), residuals

    def _measure_streaks(self, end: int, reference: Reference) -> None:
        stretch = min(end, WINDOW) // _STRETCHES
        if not self.announced and stretch >= self.stretch:
            earlier = self.window[end - stretch * _STRETCHES : end]
            residuals = earlier.losses - reference.expect(earlier.tasks).losses
            sums = residuals.reshape(_STRETCHES, stretch).sum(axis=1)
            self.stretch, self.streakiness = stretch, float(sums.var() / (stretch * residuals.var() + 1e-9))

    def _restart(self, start: int, settled: Reference, excess: float) -> None:
        """A new level began at this row of the window."""
        self.window, self.settled = self.window[start:], settled
        self.excesses = [BLOCK * excess] * (len(self.excesses) - start // BLOCK)
        self.announced = self.level = excess
        self.rising = self.falling = 0.0
        self._refresh()

    def _refresh(self) -> None:
        if (old := self.seen - WINDOW) > 0:
            if not self.announced:
                self.settled = self.window[:old].added_to(self.settled)
            self.window, self.excesses = self.window[old:], self.excesses[old // BLOCK :]
        is_enough = self.announced or self.settled.runs.sum() >= 2 * WINDOW
        reference = self.settled if is_enough else self.window[: self.seen].added_to(self.settled)
        runs = int(reference.runs.sum())
        if runs < WARM_UP:
            self.noise, self.runs_to_refresh = 0.0, WARM_UP - self.seen
            return
        self.tasks, (self.expected, self.usual) = reference.tasks, reference.means()
        self.mean, self.noise = reference.mean, sqrt(BLOCK * reference.variance) / 2
        if len(self.excesses) >= _BLOCKS_FOR_NOISE:
            # From steps between blocks, which a change of level hardly moves.
            steps = np.diff(self.excesses[len(self.excesses) // 2 :])
            self.noise = max(self.noise / 4, sqrt(float(np.square(steps).mean()) / 2))
        self.runs_to_refresh = min(_REFRESH_RUNS, runs - runs % BLOCK)
