"""How often a pattern occurs: its trend, its spikes and its returns. Time is the count of the agent's events."""

from math import exp2, expm1, log, sqrt

from river import stats

SPIKE_ODDS = 4.0
SPIKE_EVIDENCE = 12.0
_RETURN_GAPS = 20
_LOG_ODDS = log(SPIKE_ODDS)
_MEMORY = 200
_TREND_GAPS = 10
_TREND_RATIO = 1.7
_HABIT_HALF_LIFE = 50_000


class Habit:
    """What has happened twice is a habit, such as a burst in every build. It is news again at twice the size."""

    __slots__ = ("earlier", "latest", "place")

    def __init__(self) -> None:
        self.earlier = self.latest = 0.0
        self.place = 0

    def exceeded_by(self, size: float, place: int) -> bool:
        return size > 2 * min(self.earlier, self.latest) * exp2((self.place - place) / _HABIT_HALF_LIFE)

    def note(self, size: float, place: int) -> None:
        self.earlier, self.latest, self.place = self.latest, size, place


class Rhythm:
    """Learns from the gaps between occurrences, so runs without the pattern cost nothing.

    A spike is Page's CUSUM for a Bernoulli rate p against odds SPIKE_ODDS times as high. An occurrence after a
    gap g adds log(odds) - g·log(1 + p·(odds - 1)). With p known, a false alarm takes exp(SPIKE_EVIDENCE) occurrences
    or more on average.

    >>> rhythm = Rhythm(0)
    >>> places = [*range(50, 2001, 50), *range(2001, 2020)]
    >>> [(place, news) for place in places if (news := rhythm.update(place, 500))], rhythm.trend
    ([(2010, 'spike')], 'rising')
    """

    __slots__ = (
        *("bursts", "cost", "evidence", "gap", "hits", "last", "mean_gap", "peak", "recent_gap", "silences", "span"),
        *("spiking", "usual_hits", "usual_span"),
    )

    def __init__(self, place: int) -> None:
        self.last, self.gap = place, 0
        self.mean_gap, self.recent_gap = stats.Mean(), stats.EWMean(0.05)
        # The usual rate does not learn from the stretch (`hits` in `span`) that the CUSUM is still weighing.
        self.usual_hits = self.usual_span = self.cost = self.evidence = self.peak = 0.0
        self.hits = self.span = 0
        self.spiking = False
        self.bursts, self.silences = Habit(), Habit()

    def update(self, place: int, quiet_runs: int) -> str | None:
        """Learn an occurrence, and say if it makes a "spike" or a "return"."""
        self.gap = gap = place - self.last
        self.last = place
        if gap > quiet_runs and self._is_return(gap, place):
            return "return"
        mean_gap = self.mean_gap
        mean_gap.update(gap)
        self.recent_gap.update(gap)
        self.hits += 1
        self.span += gap
        self.evidence = evidence = self.evidence + _LOG_ODDS - gap * self.cost
        if evidence <= 0 or self.usual_hits < 4 or self.hits >= _MEMORY:
            self._settle(place)
        elif evidence > self.peak:
            self.peak = evidence
            if evidence > SPIKE_EVIDENCE and not self.spiking and self.bursts.exceeded_by(evidence, place):
                self.spiking = True
                return "spike"
        return None

    @property
    def usual_rate(self) -> float:
        return self.usual_hits / self.usual_span if self.usual_span else 0.0

    @property
    def rate(self) -> float | None:
        """Occurrences a run, lately."""
        if not self.mean_gap.n:
            return None
        return float(1 / (self.recent_gap if self.mean_gap.n >= 4 * _TREND_GAPS else self.mean_gap).get())

    @property
    def trend(self) -> str:
        """The recent rate against the rate over the pattern's life."""
        if self.spiking:
            return "rising"
        if self.mean_gap.n < _TREND_GAPS:
            return "new"
        ratio = (self.rate or 0) * self.mean_gap.get()
        return "rising" if ratio > _TREND_RATIO else "falling" if ratio < 1 / _TREND_RATIO else "steady"

    @property
    def longest_usual_gap(self) -> float:
        """After n gaps of mean m, the next exceeds k·m with probability (1 + k/n)^-n. Few gaps call for a large k."""
        n = self.mean_gap.n or 1
        return float(max(_RETURN_GAPS, n * expm1(SPIKE_EVIDENCE / n)) * max(self.mean_gap.get(), 1 / (self.rate or 1)))

    def _is_return(self, gap: int, place: int) -> bool:
        if not self.mean_gap.n or gap <= self.longest_usual_gap:
            return False
        news = self.silences.exceeded_by(gap, place)
        self.silences.note(gap, place)
        if news:
            self._settle(place)
        return news

    def _settle(self, place: int) -> None:
        """Make the stretch under test part of what is usual."""
        if self.peak > SPIKE_EVIDENCE:
            self.bursts.note(self.peak, place)
        # A level that has lasted is the new usual one. Otherwise the past fades slowly.
        kept = 0.0 if self.hits >= _MEMORY else 0.5 if self.usual_hits > _MEMORY else 1.0
        self.usual_hits = hits = kept * self.usual_hits + self.hits
        self.usual_span = span = kept * self.usual_span + self.span
        self.hits = self.span = 0
        self.evidence = self.peak = 0.0
        self.spiking = False
        if span:
            # An upper estimate of the rate, so that a lucky start does not make the true rate look like a spike.
            rate = (hits + 2 * sqrt(hits)) / span
            self.cost = log(1 + (SPIKE_ODDS - 1) * rate)
