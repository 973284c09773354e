"""How often a pattern occurs: its trend, its spikes and its returns. Time is the count of the agent's runs."""

from math import exp2, expm1, log, sqrt

from msgspec import Struct, field

SPIKE_ODDS = 4.0
SPIKE_EVIDENCE = 12.0
_RETURN_GAPS = 20
_LOG_ODDS = log(SPIKE_ODDS)
_MEMORY = 200
_RECENT_WEIGHT = 0.05
_TREND_GAPS = 10
_TREND_RATIO = 1.7
_PRECEDENT_HALF_LIFE = 50_000


class Precedent(Struct, gc=False):
    """The last two spikes, or silences. What has happened twice, as in every build, is news only at twice the size."""

    earlier: float = 0.0
    latest: float = 0.0
    run: int = 0

    def exceeded_by(self, size: float, run: int) -> bool:
        return size > 2 * min(self.earlier, self.latest) * exp2((self.run - run) / _PRECEDENT_HALF_LIFE)

    def note(self, size: float, run: int) -> None:
        self.earlier, self.latest, self.run = self.latest, size, run


class Frequency(Struct, gc=False):
    """Learns from the gaps between occurrences, so runs without the pattern cost nothing.

    A spike is Page's CUSUM for a Bernoulli rate p against odds SPIKE_ODDS times as high. An occurrence after a
    gap g adds log(odds) - g·log(1 + p·(odds - 1)). With p known, a false alarm takes exp(SPIKE_EVIDENCE) occurrences
    or more on average.

    >>> frequency = Frequency(0)
    >>> runs = [*range(50, 2001, 50), *range(2001, 2020)]
    >>> [(run, news) for run in runs if (news := frequency.update(run, 500))], frequency.trend
    ([(2010, 'spike')], 'rising')
    """

    # The run of the latest occurrence, and the gap before it.
    last: int
    gap: int = 0
    gaps: int = 0
    mean_gap: float = 0.0
    recent_gap: float = 0.0
    # The stretch that the CUSUM is still weighing, from which the usual rate does not learn yet.
    hits: int = 0
    span: int = 0
    evidence: float = 0.0
    peak: float = 0.0
    spiking: bool = False
    usual_hits: float = 0.0
    usual_span: float = 0.0
    # What each run without the pattern takes from the evidence.
    cost: float = 0.0
    bursts: Precedent = field(default_factory=Precedent)
    silences: Precedent = field(default_factory=Precedent)

    def update(self, run: int, quiet_runs: int) -> str | None:
        """Learn an occurrence, and say if it makes a "spike" or a "return"."""
        self.gap = gap = max(1, run - self.last)
        self.last = run
        if gap > quiet_runs and self._is_return(gap, run):
            return "return"
        self.gaps += 1
        self.mean_gap += (gap - self.mean_gap) / self.gaps
        self.recent_gap += (gap - self.recent_gap) * (_RECENT_WEIGHT if self.gaps > 1 else 1)
        self.hits += 1
        self.span += gap
        self.evidence = evidence = self.evidence + _LOG_ODDS - gap * self.cost
        if evidence <= 0 or self.usual_hits < 4 or self.hits >= _MEMORY:
            self._settle(run)
        elif evidence > self.peak:
            self.peak = evidence
            if evidence > SPIKE_EVIDENCE and not self.spiking and self.bursts.exceeded_by(evidence, run):
                self.spiking = True
                return "spike"
        return None

    @property
    def usual_rate(self) -> float:
        return self.usual_hits / self.usual_span if self.usual_span else 0.0

    @property
    def rate(self) -> float | None:
        """Occurrences a run, lately."""
        if not self.gaps:
            return None
        return 1 / (self.recent_gap if self.gaps >= 4 * _TREND_GAPS else self.mean_gap)

    @property
    def trend(self) -> str:
        """The recent rate against the rate over the pattern's life."""
        if self.spiking:
            return "rising"
        if self.gaps < _TREND_GAPS:
            return "new"
        ratio = (self.rate or 0) * self.mean_gap
        return "rising" if ratio > _TREND_RATIO else "falling" if ratio < 1 / _TREND_RATIO else "steady"

    @property
    def longest_usual_gap(self) -> float:
        """After n gaps of mean m, the next exceeds k·m with probability (1 + k/n)^-n. Few gaps call for a large k."""
        n = self.gaps or 1
        return float(max(_RETURN_GAPS, n * expm1(SPIKE_EVIDENCE / n)) * max(self.mean_gap, 1 / (self.rate or 1)))

    def _is_return(self, gap: int, run: int) -> bool:
        if not self.gaps or gap <= self.longest_usual_gap:
            return False
        news = self.silences.exceeded_by(gap, run)
        self.silences.note(gap, run)
        if news:
            self._settle(run)
        return news

    def _settle(self, run: int) -> None:
        """Make the stretch under test part of what is usual."""
        if self.peak > SPIKE_EVIDENCE:
            self.bursts.note(self.peak, run)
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
