"""`python -m tests.faults.crashing STEP before|after COUNT ARGUMENTS...`: strop, killed at a step of its work.

It commits after every batch, so that the steps come round quickly. With the step `none` it runs as usual. Either way a
dead worker is noticed sooner than in production.
"""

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


def arm(step, moment, count):
    methods, table = STEPS[step]
    calls = iter(range(1, sys.maxsize))

    def fatal(method):
        def call(self, first, *rest):
            if table not in (None, first) or next(calls) < count:
                return method(self, first, *rest)
            if moment == "after":
                method(self, first, *rest)
            return os.kill(os.getpid(), signal.SIGKILL)

        return call

    for owner, name in methods:
        setattr(owner, name, fatal(getattr(owner, name)))
    pipeline._Cadence.is_due = lambda *_: True


if __name__ == "__main__":
    faust_driver.SESSION_SECONDS = SESSION_SECONDS
    if sys.argv[1] != "none":
        arm(sys.argv[1], sys.argv[2], int(sys.argv[3]))
    main(sys.argv[4:])
