"""What is kept of the runs that retention removes. No learner reports it: a prune seals it into the checkpoints."""

from typing import ClassVar

from strop_schemas.rows.base import Row


class PrunedRow(Row):
    """Sums of runs that are close together on one day. Its key is `first_place`."""

    KIND: ClassVar[str] = "pruned"

    first_place: int
    last_place: int
    # Numbers, which an erasure leaves alone, as it might not the text of a date.
    first_ms: int
    last_ms: int
    runs: int
    passes: int
    timed: int
    duration_ms: float
    priced: int
    cost_usd: float
    scored: int
    score: float
    # By the ids that the patterns had then.
    failures: dict[str, int]
