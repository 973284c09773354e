"""Accuracy, speed and memory of the grouping of error text, and false alarms of the spike and return tests.

python benchmarks/grouping.py accuracy [--drain3] FILE...   JSON Lines of {"text": ..., "group": ...}, plain or gzipped
python benchmarks/grouping.py speed
python benchmarks/grouping.py memory
python benchmarks/grouping.py alarms
"""

import argparse
import gzip
import json
import pickle
import random
import resource
import string
import time
import uuid
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from statistics import mean, median

from strop_processors.patterns.frequency import Frequency
from strop_processors.patterns.grouping import Grouping

rng = random.Random(1)


def gibberish(words: int) -> str:
    return " ".join("".join(rng.choices(string.ascii_lowercase, k=7)) for _ in range(words))


def long_traceback() -> str:
    frames = (f'  File "/srv/m{n}.py", line {rng.randrange(999)}, in step\n    {gibberish(4)}\n' for n in range(190))
    return f"Traceback (most recent call last):\n{''.join(frames)}KeyError: '{gibberish(1)}'"


TRAFFIC: dict[str, tuple[int, Callable[[], str]]] = {
    "numbers differ": (100_000, lambda: f"TimeoutError: no answer from tool 'web' after {rng.randrange(10**6)}ms"),
    "ids differ": (100_000, lambda: f"Request {uuid.UUID(int=rng.getrandbits(128))} failed with status code 429"),
    "quoted words differ": (20_000, lambda: f"Search found nothing for query '{gibberish(3)}'"),
    "16,000-character tracebacks": (1_000, long_traceback),
    "every word differs": (20_000, lambda: gibberish(8)),
}


def by_strop(texts: Sequence[str]) -> list[Hashable]:
    grouping = Grouping()
    survivors: dict[str, str] = {}
    ids = []
    for text in texts:
        ids.append(grouping.add(text).id)
        for gone in grouping.gone:
            if survivor := grouping.current(gone.id):
                survivors |= dict.fromkeys((gone.id, *gone.former_ids), survivor.id)
        grouping.gone.clear()
    return [survivors.get(it, it) for it in ids]


def by_drain3(texts: Sequence[str]) -> list[Hashable]:
    from drain3 import TemplateMiner
    from drain3.template_miner_config import TemplateMinerConfig

    miner = TemplateMiner(config=TemplateMinerConfig())
    return [miner.add_log_message(text)["cluster_id"] for text in texts]


def scores(labels: Sequence[Hashable], groups: Sequence[Hashable]) -> tuple[float, float]:
    """The share of lines whose group has exactly its label's members, and the F1 over pairs of lines."""
    counts = Counter(labels), Counter(groups), Counter(zip(labels, groups, strict=True))
    exact = sum(n for (label, group), n in counts[2].items() if n == counts[0][label] == counts[1][group])
    labelled, grouped, both = (sum(n * (n - 1) for n in count.values()) for count in counts)
    return exact / len(labels), 2 * both / max(1, labelled + grouped)


def accuracy(files: Sequence[Path], group: Callable[[Sequence[str]], list[Hashable]]) -> None:
    group(["Warm up the imports"])
    results, lines, seconds = [], 0, 0.0
    for path in files:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
            rows = [json.loads(line) for line in file]
        start = time.process_time()
        groups = group([row["text"] for row in rows])
        lines, seconds = lines + len(rows), seconds + time.process_time() - start
        results.append(scores([row["group"] for row in rows], groups))
        print(f"{path.name:32} accuracy {results[-1][0]:.3f}  pairwise F1 {results[-1][1]:.3f}")
    exact, pairwise = map(mean, zip(*results, strict=True))
    print(f"{'mean':32} accuracy {exact:.3f}  pairwise F1 {pairwise:.3f}  {lines / seconds:,.0f} lines a CPU-second")


def speed() -> None:
    for name, (count, make) in TRAFFIC.items():
        texts = [make() for _ in range(count)]
        start = time.process_time()
        by_strop(texts)
        print(f"{name:32} {count / (time.process_time() - start):9,.0f} messages a CPU-second")


def memory() -> None:
    grouping = Grouping()
    for count in range(1, 1_000_001):
        grouping.add(gibberish(5))
        grouping.gone.clear()
        if count in (10_000, 100_000, 1_000_000):
            state, peak = len(pickle.dumps(grouping)), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            print(f"{count:9,} distinct messages: state {state / 1e6:.2f} MB, process peak {peak / 1e3:.0f} MB")


def news_in(*stretches: tuple[int, float]) -> list[tuple[int, str]]:
    rates = (rate for runs, rate in stretches for _ in range(runs))
    first, *places = (place for place, rate in enumerate(rates) if rng.random() < rate)
    frequency = Frequency(first)
    return [(place, news) for place in places if (news := frequency.update(place, 200))]


def alarms() -> None:
    for rate in (0.002, 0.02, 0.2):
        false_alarms = sum(len(news_in((20_000, rate))) for _ in range(500))
        print(f"steady at {rate:.1%}: {false_alarms} false alarms in 500 streams of 20,000 runs")
    for later in (0.06, 0.1, 0.2):
        streams = (news_in((5_000, 0.02), (2_000, later)) for _ in range(200))
        delays = [news[0][0] - 5_000 for news in streams if news and news[0][0] >= 5_000]
        print(f"from 2% to {later:.0%}: {len(delays)} of 200 seen, after a median of {median(delays):.0f} runs")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("accuracy", "speed", "memory", "alarms"))
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--drain3", action="store_true", help="score Drain3 instead, in its default configuration")
    arguments = parser.parse_intermixed_args()
    if arguments.what != "accuracy":
        {"speed": speed, "memory": memory, "alarms": alarms}[arguments.what]()
    elif arguments.files:
        accuracy(arguments.files, by_drain3 if arguments.drain3 else by_strop)
    else:
        parser.error("accuracy needs at least one file")
