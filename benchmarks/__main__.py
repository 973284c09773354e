"""`make bench`: what Strop costs through each interface. Name parts to run only those."""

import argparse
from concurrent.futures import ProcessPoolExecutor

from benchmarks.measure import new_bench
from benchmarks.parts import PARTS, run_part


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--scale", type=float, default=1, help="of each part's full size")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    # A process for each part, since Linux counts a parent's peak memory in that of the commands that it starts.
    with new_bench() as scratch, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name in options.parts or PARTS:
            pool.submit(run_part, name, scratch.folder, options.scale).result()


if __name__ == "__main__":
    main()
