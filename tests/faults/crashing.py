"""Runs a command, and kills it at a chosen step of its work."""

import os
import signal
import sys

from strop.cli.main import main
from strop_streams import pipeline
from strop_streams.clickhouse.database import Database
from strop_streams.clickhouse.snapshots import Snapshots
from strop_streams.embedded.log import SqliteLog
from strop_streams.kafka import faust_driver
from strop_streams.kafka.log import KafkaLog
from strop_streams.kafka.transport import Transport

SESSION_SECONDS = 4

# For each step, the methods that take it, and the table if it is an insert.
STEPS = {
    "decisions": ([(SqliteLog, "append_decisions"), (KafkaLog, "append_decisions")], None),
    "run rows": ([(Database, "insert")], "run_rows"),
    "decision rows": ([(Database, "insert")], "decision_rows"),
    "report rows": ([(Database, "insert")], "report_rows"),
    "states": ([(Database, "insert")], "snapshot_rows"),
    "manifest": ([(Snapshots, "save_manifest")], None),
}
# The step "any write", for commands that are no commit.
_WRITES = {
    Database: ["execute", "insert"],
    SqliteLog: ["append", "append_decisions", "seal"],
    Transport: ["send", "delete_before"],
    os: ["fsync", "rename", "replace"],
}


def arm(step, moment, count):
    methods, table = STEPS.get(step) or ([(owner, name) for owner in _WRITES for name in _WRITES[owner]], None)
    calls = iter(range(1, sys.maxsize))

    def fatal(method):
        def call(*arguments, **named):
            if (table and arguments[1] != table) or next(calls) < count:
                return method(*arguments, **named)
            if moment == "after":
                method(*arguments, **named)
            return os.kill(os.getpid(), signal.SIGKILL)

        return call

    for owner, name in methods:
        setattr(owner, name, fatal(getattr(owner, name)))
    # It commits after every batch, so that the steps come round quickly.
    pipeline._Cadence.is_due = lambda *_: True


def run(crash, arguments):
    """`crash` is empty, or the step, before or after, and at which call."""
    # A dead worker is noticed sooner than in production.
    faust_driver.SESSION_SECONDS = SESSION_SECONDS
    if arguments[0] == "serve":
        from strop.server import scheduler

        # Its ticks would close cycles, which the clean run lacks.
        scheduler.watch = lambda *_: None
    if crash:
        arm(*crash)
    main(arguments)
