"""What a chart shows. static/charts.js draws it, and the same numbers go into a table beside it."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from typing import Any, Literal

from strop.app.decisions import StoredDecision
from strop.app.history import Stretch
from strop.formats import dollars, duration, percent
from strop.server.dashboard.tones import tone_of

Unit = Literal["percent", "points", "duration", "dollars", "count"]
Values = Sequence[float | None]


def points(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:+z.1f} pts"


_FORMATS: dict[Unit, Callable[[float | None], str]] = {
    "percent": percent,
    "points": points,
    "duration": duration,
    "dollars": dollars,
    "count": lambda count: "-" if count is None else f"{abs(count):,.0f}",
}


@dataclass
class Series:
    label: str
    values: Values
    # The name of a colour in the style sheet.
    tone: str = "series-0"
    shape: Literal["line", "area", "bars", "rule"] = "line"
    low: Values | None = None
    high: Values | None = None


@dataclass
class Marker:
    x: float
    label: str
    tone: str


@dataclass
class Chart:
    title: str
    unit: Unit
    x_name: str
    x: Sequence[float]
    # What to call each x.
    names: Sequence[str]
    series: list[Series]
    marks: Sequence[Marker] = field(default=())
    # With dates, x is seconds since 1970.
    axis: Literal["numbers", "names", "dates"] = "numbers"

    def rule(self, label: str, value: float | None) -> "Chart":
        """Adds a level to compare with, if there is one."""
        if value is not None:
            self.series.append(Series(label, [value] * len(self.x), "muted", "rule"))
        return self

    def has_values(self) -> bool:
        return any(value is not None for it in self.series if it.shape != "rule" for value in it.values)

    def texts(self) -> list[list[str]]:
        """For each x, each series' value in words."""
        shown = _FORMATS[self.unit]

        def text(series: Series, at: int) -> str:
            if series.low and series.high and series.low[at] is not None:
                return f"{shown(series.values[at])} ({shown(series.low[at])} to {shown(series.high[at])})"
            return shown(series.values[at])

        return [[text(series, at) for series in self.series] for at in range(len(self.x))]

    def spec(self) -> dict[str, Any]:
        return asdict(self) | {"texts": self.texts()}


def over_history(
    title: str, unit: Unit, history: Sequence[Stretch], series: Series, flagged: Sequence[StoredDecision] = ()
) -> Chart:
    """By date if the stretches have times in order, as they do not when a file without any arrived at once."""
    names = [f"{it.runs:,} runs, to {it.last_time:%d %b %Y, %H:%M}" for it in history]
    has_dates = len(history) > 1 and all(one.last_time < other.last_time for one, other in pairwise(history))
    x = [it.last_time.timestamp() if has_dates else it.last_place for it in history]

    def position(decision: StoredDecision) -> float:
        # By its place among the runs, since an operator's clock need not be theirs.
        return next((at for at, it in zip(x, history, strict=True) if it.last_place >= decision.place), x[-1])

    marks = [Marker(position(it), str(number), tone_of(it.kind)) for number, it in enumerate(flagged, 1) if x]
    return Chart(
        title, unit, "Date" if has_dates else "Event", x, names, [series], marks, "dates" if has_dates else "numbers"
    )
