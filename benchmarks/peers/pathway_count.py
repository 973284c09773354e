"""Pathway, only parsing JSON and counting by key in its Rust engine, with no saved state and no licence key.

It runs in an environment without Strop, and ends once it has read the topic.
"""

import os

import pathway as pw


class Event(pw.Schema):
    agent: str


def main() -> None:
    name = os.environ["STROP_TOPIC_PREFIX"]
    consumer = {
        "bootstrap.servers": os.environ["STROP_KAFKA"],
        "group.id": name,
        "auto.offset.reset": "earliest",
        "fetch.queue.backoff.ms": "10",
    }
    events = pw.io.kafka.read(consumer, f"{name}.events", schema=Event, format="json", mode="static")
    counts = events.groupby(pw.this.agent).reduce(pw.this.agent, runs=pw.reducers.count())
    totals: dict[str, int] = {}

    def note(key: object, row: dict, time: int, is_addition: bool) -> None:
        if is_addition:
            totals[row["agent"]] = row["runs"]

    pw.io.subscribe(counts, note)
    pw.run(monitoring_level=pw.MonitoringLevel.NONE, default_logging=False)
    if sum(totals.values()) != int(os.environ["EVENTS"]):
        raise SystemExit(f"counted {sum(totals.values())} of {os.environ['EVENTS']} events")


if __name__ == "__main__":
    main()
