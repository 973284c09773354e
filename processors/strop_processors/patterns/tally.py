"""Adding runs up: how many succeeded, and the money, time and tokens that they took."""

from msgspec.structs import replace

from strop_schemas.rows.patterns import Sum, Tally
from strop_schemas.run import Run


def count_run(tally: Tally, run: Run, times: int = 1) -> None:
    """With `times` at -1 it takes the run out again."""
    tally.runs += times
    tally.successes += times * run.success
    if (cost := run.cost_usd) is not None:
        _add(tally.cost_usd, cost, times)
    if (duration := run.duration_ms) is not None:
        _add(tally.duration_ms, duration, times)
    if (tokens := run.tokens) is not None:
        _add(tally.tokens, float(tokens), times)


def _add(kept: Sum, value: float, times: int) -> None:
    kept.n += times
    kept.total += (signed := times * value)
    kept.squares += signed * value


def combined(first: Tally, second: Tally) -> Tally:
    pairs = ((getattr(first, name), getattr(second, name)) for name in ("cost_usd", "duration_ms", "tokens"))
    sums = (Sum(a.n + b.n, a.total + b.total, a.squares + b.squares) for a, b in pairs)
    return Tally(first.runs + second.runs, first.successes + second.successes, *sums)


def copied(tally: Tally) -> Tally:
    return Tally(
        tally.runs, tally.successes, replace(tally.cost_usd), replace(tally.duration_ms), replace(tally.tokens)
    )
