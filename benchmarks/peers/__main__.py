"""`make bench-peers`: Strop beside its peers on one real broker, and embedded beside json.loads.

The last line gives the ratios. Exits 1 if one falls short of what it must reach.
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks.cluster import rate_after_start
from benchmarks.embedded import ingest_and_replay
from benchmarks.measure import new_bench, show
from infra.stack import running_stack

# The module, its arguments, and its share of the runs: plain Faust would take many minutes over all of them.
CONTESTANTS = {
    "Strop": ("strop", ["worker"], 1),
    "Quix, same fold and sinks": ("benchmarks.peers.quix", ["fold"], 1),
    "Quix, with Strop's batch decoder too": ("benchmarks.peers.quix", ["batch-fold"], 1),
    "Quix, only counting by key": ("benchmarks.peers.quix", ["count"], 1),
    "Faust with a Table": ("benchmarks.peers.plain_faust", [], 0.1),
}
AT_LEAST = {"Quix, same fold and sinks": 2, "Faust with a Table": 10}
AT_MOST = {"ingest": 8, "replay": 5, "growth": 11, "peak MB": 1_500}


def worker_ratios(files: Path, runs: int, rounds: int) -> dict[str, float]:
    """Strop's rate over each peer's: the median of the rounds, in each of which all take turns."""
    rates = defaultdict(list)
    show("worker", "runs a CPU-second", "peak MB")
    with running_stack() as stack:
        for _ in range(rounds):
            for name, (module, arguments, share) in CONTESTANTS.items():
                rate, cost = rate_after_start(stack, files, int(runs * share), module, *arguments)
                rates[name].append(rate)
                show(name, f"{rate:,.0f}", f"{cost.peak_mb:,.0f}")
    ours = rates.pop("Strop")
    return {name: median(a / b for a, b in zip(ours, theirs, strict=True)) for name, theirs in rates.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000_000, help="for each worker")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--embedded-runs", type=int, default=2_000_000)
    options = parser.parse_args()
    with new_bench() as files:
        ratios = worker_ratios(files.folder, options.runs, options.rounds)
        ratios |= ingest_and_replay(files.folder, options.embedded_runs)
    musts = {name: (ratios[name] >= must, f"at least {must}") for name, must in AT_LEAST.items()}
    musts |= {name: (ratios[name] <= must, f"at most {must}") for name, must in AT_MOST.items()}
    notes = {name: f" ({'' if holds else 'SHORT: '}{must})" for name, (holds, must) in musts.items()}
    print("; ".join(f"{name}: {ratio:.2f}{notes.get(name, '')}" for name, ratio in ratios.items()))
    sys.exit(not all(holds for holds, _ in musts.values()))


if __name__ == "__main__":
    main()
