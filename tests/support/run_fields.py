"""Any valid run, as the fields of its JSON object."""

from datetime import UTC, datetime

from hypothesis import strategies as st

names = st.text(min_size=1, max_size=12)
shares = st.floats(0, 1)
amounts = st.floats(0, 1e12)
draw_fields = {"experiment": names, "weights": st.dictionaries(names, shares, min_size=1), "sticky_key": names}
run_fields = st.fixed_dictionaries(
    {"agent": names, "success": st.booleans(), "run_id": names},
    optional={
        **dict.fromkeys(("task", "strategy", "slot", "error", "revision", "source", "trace_id"), names),
        **dict.fromkeys(("lessons", "withheld_lessons"), st.lists(names, min_size=1, max_size=3)),
        **draw_fields,
        "other_slots": st.lists(
            st.fixed_dictionaries({"slot": names, "strategy": names}, optional=draw_fields), min_size=1, max_size=2
        ),
        "score": shares,
        "scores": st.dictionaries(names, shares, min_size=1, max_size=2),
        "cost_estimated": st.booleans(),
        "failed_steps": st.lists(st.fixed_dictionaries({"tool": names, "error": names}), min_size=1, max_size=2),
        "duration_ms": amounts,
        "cost_usd": amounts,
        "tokens": st.integers(0, 10**12),
        "timestamp": st.datetimes(datetime(1900, 1, 1), datetime(2299, 12, 31), timezones=st.just(UTC)),
        "context": st.dictionaries(names, names, min_size=1, max_size=3),
    },
)
