"""One lesson: what briefs are told of it, the runs that it rests on, and how runs that met it fared."""

from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from strop_processors.lessons.canary import Canary, LessonCheck
from strop_processors.lessons.trust import Trust
from strop_schemas.lessons import LessonState
from strop_schemas.rows.lessons import LessonRow


def lesson_id_of(agent: str, *identity: object) -> str:
    return "l" + sha256(msgspec.json.encode([agent, *identity], order="sorted")).hexdigest()[:11]


class Lesson(Struct):
    state: LessonState
    reason: str = ""
    checks: list[LessonCheck] = []
    # The runs that it rests on, and how many of them came from CI.
    support: list[str] = []
    ci_runs: int = 0
    # The runs that an agent named for it, which may not have arrived yet.
    cited: list[str] = []
    # Of the runs that it was withheld from, and of those that were given it.
    runs: list[int] = msgspec.field(default_factory=lambda: [0, 0])
    successes: list[int] = msgspec.field(default_factory=lambda: [0, 0])
    canary: Canary | None = None
    trust: Trust | None = None
    active_since: int = 0
    next_notice: int = 0
    # Its canary put it where it is, so a mark on one of the canary's runs may undo that.
    is_reversible: bool = False

    def change(self, **fields: Any) -> None:
        self.state = replace(self.state, **fields)

    def row(self) -> LessonRow:
        (withheld, given), (withheld_successes, given_successes) = self.runs, self.successes
        return LessonRow(
            lesson=replace(self.state, trust=self.trust.value) if self.trust else self.state,
            reason=self.reason,
            checks=self.checks,
            run_ids=self.support,
            ci_runs=self.ci_runs,
            given_runs=given,
            given_success_rate=given_successes / given if given else None,
            withheld_runs=withheld,
            withheld_success_rate=withheld_successes / withheld if withheld else None,
            effect=self.canary.bet.effect if self.canary else None,
            usual_success_rate=self.trust.usual if self.trust else None,
        )
