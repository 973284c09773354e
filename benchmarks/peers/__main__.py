"""`make bench-peers`: Strop beside its peers on one real broker, and embedded beside json.loads.

The last line gives the figures. Exits 1 if one falls short of what it must reach.
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks import embedded, worker
from benchmarks.cluster import WORKER, Consumer, rate_after_start
from benchmarks.measure import new_bench, show
from infra.stack import Stack, running_stack

QUIX, FAUST, LATENCY = "Quix counting Avro", "Faust with a Table", "p99 ms to the client"
# Plain Faust would take many minutes over all the runs.
FAUST_SHARE = 0.05
AT_LEAST = {QUIX: 2, FAUST: 10}
AT_MOST = {"ingest": 4.5, "replay": 2.5, "growth": 11, "peak MB": 1_000, LATENCY: 500}
AT_MOST |= {"scores": 2, "tests": 2, "10,000 agents": 3, "tracebacks": 4}


def worker_ratios(stack: Stack, files: Path, runs: int, rounds: int, pathway: str) -> dict[str, float]:
    """Strop's rate over each peer's on the same bytes: the median of the rounds, in each of which all take turns."""
    ours = {False: "Strop on Avro", True: "Strop on JSON"}
    peers = {
        QUIX: Consumer("benchmarks.peers.quix", ("avro",)),
        "Quix counting JSON": Consumer("benchmarks.peers.quix", ("json",), reads_json=True),
        "Pathway counting JSON": Consumer("benchmarks.peers.pathway_count", (), True, True, pathway),
        FAUST: Consumer("benchmarks.peers.plain_faust"),
    }
    contestants = {name: WORKER._replace(reads_json=reads_json) for reads_json, name in ours.items()} | peers
    rates = defaultdict(list)
    show("worker", "runs a CPU-second", "peak MB")
    for _ in range(rounds):
        for name, consumer in contestants.items():
            rate, cost = rate_after_start(stack, files, int(runs * FAUST_SHARE) if name == FAUST else runs, consumer)
            rates[name].append(rate)
            show(name, f"{rate:,.0f}", f"{cost.peak_mb:,.0f}")
    return {
        name: median(a / b for a, b in zip(rates[ours[peer.reads_json]], rates[name], strict=True))
        for name, peer in peers.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pathway", required=True, help="a Python that has Pathway")
    parser.add_argument("--runs", type=int, default=1_000_000, help="for each worker")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--embedded-runs", type=int, default=2_000_000)
    options = parser.parse_args()
    with new_bench() as files:
        with running_stack() as stack:
            figures = worker_ratios(stack, files.folder, options.runs, options.rounds, options.pathway)
            figures[LATENCY] = worker.latency(stack, files.folder, decisions=100)
        figures |= embedded.ingest_and_replay(files.folder, options.embedded_runs)
        figures |= embedded.shape_ratios(files.folder, options.embedded_runs // 4)
    musts = {name: (figures[name] >= must, f"at least {must}") for name, must in AT_LEAST.items()}
    musts |= {name: (figures[name] <= must, f"at most {must}") for name, must in AT_MOST.items()}
    notes = {name: f" ({'' if holds else 'SHORT: '}{must})" for name, (holds, must) in musts.items()}
    print("; ".join(f"{name}: {figure:.2f}{notes.get(name, '')}" for name, figure in figures.items()))
    sys.exit(not all(holds for holds, _ in musts.values()))


if __name__ == "__main__":
    main()
