"""`make chaos`: random faults in rounds of ten, each round checked against a clean run. Exits 1 on a difference."""

import argparse
import random
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from math import ceil
from pathlib import Path
from traceback import format_exc

from infra.stack import running_stack
from tests.faults.faults import EMBEDDED_FAULTS, KAFKA_FAULTS
from tests.faults.scenes import EmbeddedScene, KafkaScene

FAULTS_A_ROUND = 10


def play_round(seed, number, stack):
    """Even rounds are embedded, and odd ones on Kafka. Returns the faults' names."""
    rng, on_kafka, started = random.Random(f"{seed}/{number}"), number % 2, time.monotonic()
    kinds = KAFKA_FAULTS if on_kafka else EMBEDDED_FAULTS
    faults = rng.sample(kinds * ceil(FAULTS_A_ROUND / len(kinds)), FAULTS_A_ROUND)
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="strop-chaos-")))
        scene = cleanup.enter_context(KafkaScene(folder, rng, stack) if on_kafka else EmbeddedScene(folder, rng))
        struck = []
        try:
            if on_kafka:
                scene.add_worker()
            for fault in faults:
                struck.append(fault.__name__)
                fault(scene)
            scene.assert_equals_a_clean_run()
        except BaseException:
            output = scene.output.read_text()[-5000:]
            print(f"Round {number} of seed {seed} failed after {struck}:\n{output}{format_exc()}", flush=True)
            raise
    print(f"round {number}: clean, in {time.monotonic() - started:.0f} s", flush=True)
    return struck


def play_rounds(seed, numbers):
    """On servers of their own, since the faults stop them."""
    with running_stack() as stack:
        return [name for number in numbers for name in play_round(seed, number, stack)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--first-round", type=int, default=0, help="to repeat a round that failed")
    parser.add_argument("--jobs", type=int, default=3, help="rounds at once; much of a round is waiting")
    options = parser.parse_args()
    numbers = range(options.first_round, options.first_round + ceil(options.faults / FAULTS_A_ROUND))
    # Each job gets rounds of both kinds.
    shares = [[it for it in numbers if it // 2 % options.jobs == job] for job in range(options.jobs)]
    with ProcessPoolExecutor(options.jobs) as pool:
        played = pool.map(partial(play_rounds, options.seed), filter(None, shares))
        struck = Counter(name for names in played for name in names)
    print(", ".join(f"{name} {count}" for name, count in struck.most_common()))
    print(f"{struck.total()} faults with seed {options.seed}: no row or decision lost, doubled or different")


if __name__ == "__main__":
    main()
