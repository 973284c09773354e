"""Pieces of SQL that keep a question about runs from reading all of them. See the view `run_totals`."""

from collections.abc import Collection


def means(prefix: str = "") -> str:
    """Of duration, cost and score, over the runs of `t` that have one."""
    counts = {"duration_ms": "timed", "cost_usd": "priced", "score": "scored"}
    return ", ".join(f"sum(t.{name}) / nullIf(sum({count}), 0) AS {prefix}{name}" for name, count in counts.items())


def totals(grain: str, split_blocks: Collection[int] = (), with_scores: bool = False) -> str:
    """A table `t` of runs, summed at this grain but in those blocks, through whose sums a question's bounds cut."""
    view = "run_totals" if with_scores else "run_sums"
    summed, blocks = f"SELECT * FROM {view} WHERE grain IN ('{grain}', 'run')", sorted(split_blocks)
    if not blocks:
        return f"({summed}) AS t"
    split = f"SELECT 'run', * EXCEPT run_key FROM run_facts WHERE block IN {blocks}"
    if with_scores:
        split += f" AND run_key IN (SELECT run_key FROM run_rows WHERE block IN {blocks})"
    return f"({summed} AND block NOT IN {blocks} UNION ALL {split}) AS t"


def in_blocks_with(condition: str) -> str:
    """For `runs`: skips the blocks whose rollups show that no stretch of the parameter `agent` meets the condition.

    The condition must not rest on what marks, scores and merges change.
    """
    return f"""block NOT IN (
        SELECT block FROM rollup_rows WHERE grain = 'block' OR (grain = 'stretch' AND agent = {{agent:String}})
        GROUP BY block HAVING NOT max(grain = 'stretch' AND ifNull({condition}, false))
    )"""
