"""How each task fared on one revision."""

from msgspec import Struct

from strop_processors.convergence.comparison import Table

KIND_KEY, TARGET_KEY = "change_kind", "change_target"


class Revision(Struct, gc=False):
    # Counts the agent's revisions from 1, in order of first appearance.
    number: int
    # The revision that was running when this one appeared. None for the first, and once that one is closed.
    previous: str | None
    change_kind: str | None
    change_target: str | None
    # Runs at which it is next judged: as many as the previous revision had, then a quarter more each time.
    judged_at: int
    runs: dict[str, int] = {}
    failures: dict[str, int] = {}
    run_count: int = 0
    marks: int = 0
    # Stalls in a row up to this one, noted when its row became final.
    stalls: int = 0

    def tables_against(self, previous: "Revision") -> dict[str, Table]:
        runs_before, failed_before, failed = previous.runs.get, previous.failures.get, self.failures.get
        return {
            task: (before, failed_before(task, 0), runs, failed(task, 0))
            for task, runs in self.runs.items()
            if (before := runs_before(task))
        }
