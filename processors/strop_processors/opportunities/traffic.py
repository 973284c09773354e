"""What is kept of one slot's ordinary runs, within fixed limits."""

from collections.abc import Iterator

from msgspec import Struct, field

from strop_processors.opportunities.table import Column, StrategyColumn, Table, runs_of
from strop_processors.opportunities.tasks import MAX_TASKS, NO_TASK, TaskRows
from strop_processors.recent_runs import newest
from strop_schemas import limits
from strop_schemas.canonical import key_of
from strop_schemas.run import Run

MAX_STRATEGIES = 32
# Pairs of a context value and a strategy.
MAX_COLUMNS = 512
# A context key with this many values that hardly repeat is an identifier, and is ignored for a while.
IDENTIFIER_VALUES = 64
_IDENTIFIER_RUNS = 80
_PAUSE_RUNS = 20_000

# The `key_of` its task, its context, its success, and its duration and cost or NaN.
RunFacts = tuple[int, dict[str, str] | None, bool, float, float]


class Traffic(Struct):
    runs: int = 0
    arms: dict[str, StrategyColumn] = {}
    tasks: TaskRows = field(default_factory=TaskRows)
    # By key and by value, and how many columns that makes.
    contexts: dict[str, dict[str, Table]] = {}
    columns: int = 0
    # Keys that look like identifiers, each with the run at which it is tried again.
    paused: dict[str, int] = {}

    def add(self, run: RunFacts, strategy: str) -> None:
        task, context, success, duration_ms, cost_usd = run
        arm = self.arms.get(strategy) or self._new_arm(strategy)
        self.runs = arm.last_run = self.runs + 1
        row = self.tasks.rows.get(task) if task else NO_TASK
        if row is None and task < self.tasks.ceiling:
            row = self._new_task(task)
        arm.add(row, success, duration_ms, cost_usd)
        if context is not None:
            paused = self.paused
            for name, value in context.items():
                if name not in paused:
                    try:
                        self.contexts[name][value][strategy].add(row, success, duration_ms, cost_usd)
                    except KeyError:
                        self._new_column(name, value, strategy).add(row, success, duration_ms, cost_usd)
            if self.columns > MAX_COLUMNS:
                self._drop_rare_values()

    def relabel(self, run: Run, strategy: str) -> None:
        row = NO_TASK if run.task is None else self.tasks.rows.get(key_of(run.task))
        tables = [self.contexts.get(name, {}).get(value, {}) for name, value in (run.context or {}).items()]
        for column in (self.arms.get(strategy), *(table.get(strategy) for table in tables)):
            if column:
                column.relabel(row, run.success)

    def tidy(self) -> None:
        for column in self._all_columns():
            column.fade()
        self.paused = {name: until for name, until in self.paused.items() if until > self.runs}

    def tables(self) -> Iterator[tuple[str, str, Table]]:
        return ((name, value, table) for name, values in self.contexts.items() for value, table in values.items())

    def _all_columns(self) -> Iterator[Column]:
        yield from self.arms.values()
        for _, _, table in self.tables():
            yield from table.values()

    def _new_task(self, key: int) -> int | None:
        if len(self.tasks.rows) >= MAX_TASKS:
            kept = self.tasks.halve()
            for column in self._all_columns():
                column.keep(kept)
        return self.tasks.admit(key) if key < self.tasks.ceiling else None

    def _new_arm(self, strategy: str) -> StrategyColumn:
        if len(self.arms) == MAX_STRATEGIES:
            # The most used half stays, and the latest quarter, so that a newcomer gets its chance.
            by_use = sorted(self.arms, key=lambda name: -self.arms[name].runs)
            others = sorted(by_use[MAX_STRATEGIES // 2 :], key=lambda name: self.arms[name].last_run)
            for name in others[: MAX_STRATEGIES // 4]:
                del self.arms[name]
            self._rebuild(list(self.tables()))
        arm = self.arms[strategy] = StrategyColumn()
        return arm

    def _new_column(self, name: str, value: str, strategy: str) -> Column:
        values, column = self.contexts.setdefault(name, {}), Column()
        is_new = value not in values
        values.setdefault(value, {})[strategy] = column
        self.columns += 1
        if is_new and len(values) == IDENTIFIER_VALUES and sum(map(runs_of, values.values())) < _IDENTIFIER_RUNS:
            self.columns -= sum(map(len, self.contexts.pop(name).values()))
            self.paused = newest(self.paused, limits.CONTEXT_KEYS) | {name: self.runs + _PAUSE_RUNS}
        return column

    def _drop_rare_values(self) -> None:
        kept, room = [], MAX_COLUMNS * 3 // 4
        for name, value, table in sorted(self.tables(), key=lambda it: (-runs_of(it[2]), it[0], it[1])):
            if (room := room - len(table)) < 0:
                break
            kept.append((name, value, table))
        self._rebuild(kept)

    def _rebuild(self, tables: list[tuple[str, str, Table]]) -> None:
        self.contexts, self.columns = {}, 0
        for name, value, table in tables:
            if known := {strategy: column for strategy, column in table.items() if strategy in self.arms}:
                self.contexts.setdefault(name, {})[value] = known
                self.columns += len(known)
