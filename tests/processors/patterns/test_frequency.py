import random
from collections import Counter

import pytest

from strop_processors.patterns.frequency import Frequency


def occurrences(rng, *stretches):
    """The places at which a pattern occurs, over stretches of (runs, rate)."""
    rates = (rate for runs, rate in stretches for _ in range(runs))
    return [place for place, rate in enumerate(rates, 1) if rng.random() < rate]


def follow(places):
    frequency = Frequency(places[0])
    return frequency, [(place, news) for place in places[1:] if (news := frequency.update(place, 200))]


@pytest.mark.parametrize("rate", [0.002, 0.04, 0.5])
def test_steady_traffic_makes_no_news(rate):
    rng = random.Random(1)
    streams = [follow(occurrences(rng, (20_000, rate))) for _ in range(20)]
    assert [news for _, news in streams if news] == []
    assert Counter(frequency.trend for frequency, _ in streams)["steady"] >= 17


def test_a_tenfold_rise_is_one_spike_and_is_soon_seen():
    rng = random.Random(2)
    for _ in range(20):
        _, news = follow(occurrences(rng, (5000, 0.02), (5000, 0.2)))
        assert [kind for _, kind in news] == ["spike"]
        assert 5000 < news[0][0] < 5250


def test_a_second_spike_is_news_too():
    _, news = follow(occurrences(random.Random(3), *[(4000, 0.02), (100, 0.6)] * 2))
    assert [(place // 100, kind) for place, kind in news] == [(40, "spike"), (81, "spike")]


def test_a_return_is_not_also_a_spike():
    _, news = follow(occurrences(random.Random(4), (2000, 0.05), (5000, 0), (2000, 0.05)))
    assert [(place // 100, kind) for place, kind in news] == [(70, "return")]


def test_a_burst_in_every_build_stops_being_news():
    _, news = follow([build * 1000 + n for build in range(60) for n in range(30)])
    assert news
    assert max(place for place, _ in news) < 6000


@pytest.mark.parametrize(("later", "trend"), [(0.15, "rising"), (0.05, "steady"), (0.01, "falling")])
def test_the_trend_follows_the_rate(later, trend):
    frequency, _ = follow(occurrences(random.Random(5), (20_000, 0.05), (4000, later)))
    assert frequency.trend == trend
    assert frequency.rate == pytest.approx(later, rel=0.4)
