"""What keeps failing and what it costs, and one pattern in detail."""

from typing import get_args

from strop.app.core import together
from strop.app.decisions import list_decisions
from strop.app.history import get_history
from strop.app.patterns import get_pattern, list_patterns, list_unexplained_failures
from strop.formats import Row
from strop.server.dashboard.charts import Series, over_history
from strop.server.dashboard.visit import Visit
from strop_schemas.policy.patterns import Cause

ORDERS = {"count": "-count", "money": "-cost_usd", "time": "-duration_ms", "tokens": "-tokens"}
_ROWS = 8


def patterns(visit: Visit) -> Row:
    fields = visit.filters(list_patterns, "agent", "q", "cause", "trend") | visit.sort(ORDERS)
    fields |= {
        "everything": visit.text("show") == "all",
        "in_steps": {"runs": False, "steps": True}.get(visit.text("of")),
    }
    whose = visit.filters(list_unexplained_failures, "agent")
    return {"causes": get_args(Cause), "orders": ORDERS} | together(
        patterns=lambda: visit.listing(list_patterns, fields),
        unexplained=lambda: visit.listing(list_unexplained_failures, whose, "unexplained", _ROWS),
    )


def pattern(visit: Visit) -> Row:
    found = visit.ask(get_pattern, agent=visit.agent or None, pattern_id=visit.text("id"), brief=True)
    period = visit.filters(get_history, "since", "until", "range")
    which = {"agent": found.agent, "subject": found.pattern_id}
    data = together(
        decisions=lambda: visit.listing(list_decisions, which, size=_ROWS),
        # A failed step does not give its run the pattern.
        history=lambda: (
            [] if found.tool else visit.ask(get_history, agents=[found.agent], pattern_id=found.pattern_id, **period)
        ),
    )
    shares = Series("Share of runs", [it.in_pattern / it.runs for it in data["history"]], "bad", "bars")
    return data | {"pattern": found, "chart": over_history("How often it occurs", "percent", data["history"], shares)}
