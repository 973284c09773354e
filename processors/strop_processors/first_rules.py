"""What counted as a repeat under rules version 1, which remembered only the latest ids.

Older repeats were accepted then. They have a place and a part in the running hash, so a replay must accept them too.
"""

from msgspec import Struct

from strop_processors.recent_runs import newest
from strop_schemas.canonical import key_of
from strop_schemas.events import Event
from strop_schemas.run import Run
from strop_schemas.score import Score

RUN_IDS = 20_000
EVENT_IDS = 2_048


class RecentIds(Struct):
    newer_runs: set[int] = set()
    older_runs: set[int] = set()
    events: dict[str, None] = {}

    def has(self, event: Run | Score | Event) -> bool:
        if not isinstance(event, Run):
            return event.event_id in self.events
        key = key_of(event.run_id)
        return key in self.newer_runs or key in self.older_runs

    def admit(self, event: Run | Score | Event) -> bool:
        """False for a repeat."""
        if self.has(event):
            return False
        if isinstance(event, Run):
            self.newer_runs.add(key_of(event.run_id))
            if len(self.newer_runs) == RUN_IDS:
                self.newer_runs, self.older_runs = set(), self.newer_runs
        elif event.event_id:
            self.events[event.event_id] = None
            if len(self.events) > 2 * EVENT_IDS:
                self.events = newest(self.events, EVENT_IDS)
        return True
