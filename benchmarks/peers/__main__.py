"""`make bench-peers`: Strop beside its peers on one real broker, and embedded beside json.loads.

The last line gives the ratios. Exits 1 if one falls short of what it must reach.
"""

import argparse
import sys
from collections import defaultdict
from statistics import median

from benchmarks.cluster import rate_after_start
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
MUST_EXCEED = {"Quix, same fold and sinks": 2, "Faust with a Table": 10}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=600_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    rates = defaultdict(list)
    show("worker", "runs a CPU-second", "peak MB")
    with running_stack() as stack, new_bench() as files:
        for _ in range(options.rounds):
            for name, (module, arguments, share) in CONTESTANTS.items():
                rate, cost = rate_after_start(stack, files.folder, int(options.runs * share), module, *arguments)
                rates[name].append(rate)
                show(name, f"{rate:,.0f}", f"{cost.peak_mb:,.0f}")
    ours = rates.pop("Strop")
    ratios = {name: median(a / b for a, b in zip(ours, theirs, strict=True)) for name, theirs in rates.items()}
    short = [name for name, must in MUST_EXCEED.items() if ratios[name] < must]
    print(
        "; ".join(
            f"{ratio:.2f}x {name}" + (f" (must: {MUST_EXCEED[name]}x)" if name in MUST_EXCEED else "")
            for name, ratio in ratios.items()
        )
    )
    sys.exit(bool(short))


if __name__ == "__main__":
    main()
