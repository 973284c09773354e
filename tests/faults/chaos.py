"""`make chaos`: random faults in rounds of ten, each round checked against a clean run. Exits 1 on a difference."""

import argparse
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

from infra.stack import running_stack
from tests.faults.faults import EMBEDDED_FAULTS, KAFKA_FAULTS
from tests.faults.scenes import EmbeddedScene, KafkaScene

FAULTS_A_ROUND = 10


def play_round(seed, number, stack):
    """Even rounds are embedded and odd ones on Kafka. Returns the faults' names."""
    rng = random.Random(f"{seed}/{number}")
    faults = rng.choices(KAFKA_FAULTS if number % 2 else EMBEDDED_FAULTS, k=FAULTS_A_ROUND)
    with tempfile.TemporaryDirectory(prefix="strop-chaos-") as name:
        scene = KafkaScene(Path(name), rng, stack) if number % 2 else EmbeddedScene(Path(name), rng)
        with scene:
            try:
                if number % 2:
                    scene.add_worker()
                for fault in faults:
                    fault(scene)
                scene.assert_equals_a_clean_run()
            except BaseException:
                print(f"Round {number} of seed {seed} failed at {fault.__name__}:\n{scene.output.read_text()[-5000:]}")
                raise
    return [fault.__name__ for fault in faults]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--first-round", type=int, default=0, help="to repeat a round that failed")
    options, struck, started = parser.parse_args(), Counter(), time.monotonic()
    with running_stack() as stack:
        for number in range(options.first_round, options.first_round - (-options.faults // FAULTS_A_ROUND)):
            struck.update(play_round(options.seed, number, stack))
            print(f"round {number}: clean after {time.monotonic() - started:.0f} s", flush=True)
    print(", ".join(f"{name} {count}" for name, count in struck.most_common()))
    print(f"{struck.total()} faults with seed {options.seed}: no row or decision lost, doubled or different")


if __name__ == "__main__":
    main()
