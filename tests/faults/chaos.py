"""`make chaos`: random faults in rounds of ten, each round checked against a clean run. Exits 1 on a difference."""

import argparse
import random
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from math import ceil
from pathlib import Path
from traceback import format_exc

from infra.stack import running_stack
from tests.faults.faults import EMBEDDED_FAULTS, KAFKA_FAULTS
from tests.faults.scenes import EmbeddedScene, KafkaScene

FAULTS_A_ROUND = 10


def play_round(seed, number):
    """Even rounds are embedded. Odd ones have a broker of their own. Returns the faults' names."""
    rng, on_kafka = random.Random(f"{seed}/{number}"), number % 2
    faults = rng.choices(KAFKA_FAULTS if on_kafka else EMBEDDED_FAULTS, k=FAULTS_A_ROUND)
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="strop-chaos-")))
        stack = on_kafka and cleanup.enter_context(running_stack())
        scene = cleanup.enter_context(KafkaScene(folder, rng, stack) if stack else EmbeddedScene(folder, rng))
        try:
            if stack:
                scene.add_worker()
            for fault in faults:
                fault(scene)
            scene.assert_equals_a_clean_run()
        except BaseException:
            output = scene.output.read_text()[-5000:]
            print(f"Round {number} of seed {seed} failed at {fault.__name__}:\n{output}{format_exc()}", flush=True)
            raise
    print(f"round {number}: clean", flush=True)
    return [fault.__name__ for fault in faults]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--first-round", type=int, default=0, help="to repeat a round that failed")
    parser.add_argument("--jobs", type=int, default=3, help="rounds at once; much of a round is waiting")
    options = parser.parse_args()
    numbers = range(options.first_round, options.first_round + ceil(options.faults / FAULTS_A_ROUND))
    with ProcessPoolExecutor(options.jobs, max_tasks_per_child=1) as pool:
        rounds = [pool.submit(play_round, options.seed, number) for number in numbers]
    struck = Counter(name for played in rounds for name in played.result())
    print(", ".join(f"{name} {count}" for name, count in struck.most_common()))
    print(f"{struck.total()} faults with seed {options.seed}: no row or decision lost, doubled or different")


if __name__ == "__main__":
    main()
