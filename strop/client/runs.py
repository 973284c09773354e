"""A run while the agent works on it, and what it hands over when it ends."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from datetime import datetime
from functools import cached_property
from itertools import count
from time import perf_counter, time
from types import TracebackType
from typing import Any, Protocol, Self, TypedDict, Unpack

from msgspec import Struct

from strop.client.assignment import Assignment
from strop.client.briefs import Brief
from strop.client.tracing import RunSpans, watch
from strop_schemas import limits
from strop_schemas.lessons import BUDGET
from strop_schemas.run import DEFAULT_SLOT
from strop_schemas.strategies import Config


class RunFields(TypedDict, total=False):
    """What an agent may say of a run. `RunModel` describes each."""

    run_id: str
    strategy: str | None
    slot: str | None
    score: float | None
    duration_ms: float | None
    cost_usd: float | None
    tokens: int | None
    error: str | BaseException | None
    revision: str | None
    source: str | None
    timestamp: datetime
    context: Mapping[str, object] | None
    lessons: Sequence[str] | None
    withheld_lessons: Sequence[str] | None
    scores: Mapping[str, float] | None
    trace_id: str | None
    failed_steps: Sequence[Mapping[str, str]] | None


class Draft(Struct):
    """An event as the agent gave it, not yet checked. `fields` win over the client's `defaults`."""

    defaults: dict[str, Any]
    fields: dict[str, Any]
    is_run: bool = False
    time: float = 0
    assignments: Sequence[Assignment] = ()
    # The exception's own traceback grows as it travels on.
    traceback: TracebackType | None = None
    spans: RunSpans | None = None


_id_prefix: str
_id_numbers: Iterator[int]


def _start_ids() -> None:
    global _id_prefix, _id_numbers
    _id_prefix, _id_numbers = os.urandom(10).hex(), count()


_start_ids()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_ids)


def new_id() -> str:
    """Random for each process, then counted: a system call for each id would give up the interpreter's lock."""
    return f"{_id_prefix}-{next(_id_numbers)}"


def detach_context(fields: dict[str, Any]) -> None:
    """The agent may change its mapping before the run is packed."""
    if (context := fields.get("context")) is not None and (type(context) is dict or isinstance(context, Mapping)):
        fields["context"] = dict(context)


class Recorder(Protocol):
    """What a run needs of its `Client`."""

    defaults: dict[str, Any]
    current: "ContextVar[OpenRun | None]"
    put: Callable[[Draft], None]

    def run(self, task: object = None, *, key: object = None, **fields: Unpack[RunFields]) -> "OpenRun": ...

    def assign(
        self,
        default: str | None = None,
        config: Config | None = None,
        *,
        slot: str = ...,
        key: object = None,
        context: Mapping[str, object] | None = None,
    ) -> Assignment: ...

    def brief(self, task: object = None, context: Mapping[str, object] | None = None, budget: int = ...) -> Brief: ...

    async def aready(self) -> None: ...


class OpenRun:
    """Records one run when its block ends: a success, unless the block raises or says otherwise.

    Set any of the run's fields as an attribute. An exception passes through unchanged.
    """

    # The run's fields are the instance's `__dict__`, so what the agent never sets costs nothing and is not logged.
    __slots__ = (
        "__dict__",
        "_assignments",
        "_brief",
        "_client",
        "_clock",
        "_key",
        "_outer",
        "_time",
        "is_open",
        "spans",
    )

    run_id: str
    task: object = None
    success: bool = True
    score: float | None = None
    tokens: int = 0
    cost_usd: float = 0.0
    error: str | BaseException | None = None
    lessons: Sequence[str] | None = None
    withheld_lessons: Sequence[str] | None = None
    failed_steps: Sequence[Mapping[str, str]] | None = None

    def __init__(
        self, client: Recorder, key: object, assignments: Sequence[Assignment], fields: dict[str, Any]
    ) -> None:
        self._client, self._key, self._assignments = client, key, assignments
        self.is_open = False
        self.spans: RunSpans | None = None
        if not fields.get("run_id"):
            fields["run_id"] = new_id()
        if "context" in fields:
            fields["context"] = fields["context"] or {}
            detach_context(fields)
        self.__dict__ = fields

    @cached_property
    def context(self) -> dict[str, object]:
        return {}

    def assign(
        self, default: str | None = None, config: Config | None = None, *, slot: str = DEFAULT_SLOT
    ) -> Assignment:
        """The strategy for one of this run's slots, by the context that it has now. It is logged with the run.

        Asking again for the same slot gives the same answer.
        """
        for known in self._assignments:
            if known.slot == slot:
                return known
        assignment = self._client.assign(
            default, config, slot=slot, key=self._key, context=self.__dict__.get("context")
        )
        self._assignments = (*self._assignments, assignment)
        return assignment

    async def aassign(
        self, default: str | None = None, config: Config | None = None, *, slot: str = DEFAULT_SLOT
    ) -> Assignment:
        """`assign`, without holding up the event loop during the first read of the decisions."""
        await self._client.aready()
        return self.assign(default, config, slot=slot)

    def brief(self, budget: int = BUDGET) -> Brief:
        """The lessons for this run's task and context. They are logged with it, so asking again gives the same."""
        if not hasattr(self, "_brief"):
            self._brief: Brief = self._client.brief(self.task, self.__dict__.get("context"), budget)
            self.lessons, self.withheld_lessons = self._brief.lessons or None, self._brief.withheld_lessons or None
        return self._brief

    async def abrief(self, budget: int = BUDGET) -> Brief:
        await self._client.aready()
        return self.brief(budget)

    def fail(self, error: str | BaseException | None = None) -> None:
        """Marks the run as failed without raising."""
        self.success, self.error = False, error

    def step_failed(self, tool: str, error: str | BaseException) -> None:
        """Notes a failure inside the run, which may still succeed. The first few are kept."""
        if len(steps := self.failed_steps or ()) < limits.FAILED_STEPS:
            text = f"{type(error).__name__}: {error}" if isinstance(error, BaseException) else error
            self.failed_steps = [*steps, {"tool": tool, "error": text}]

    def begin(self) -> None:
        outer = getattr(self, "_outer", None)
        self.spans = watch(self._client, self.run_id, outer and outer.spans)
        self.is_open = True
        self._time, self._clock = time(), perf_counter()

    def end(self, error: BaseException | None = None) -> None:
        """With `begin`, for a run that no block can span, as between a framework's callbacks. It counts once."""
        if not self.is_open:
            return
        self.is_open = False
        fields = {"success": True, "duration_ms": round((perf_counter() - self._clock) * 1e6) / 1e3, **self.__dict__}
        detach_context(fields)
        traceback = None
        if error is not None and _is_failure(error):
            fields["success"], fields["error"], traceback = False, error, error.__traceback__
        client = self._client
        client.put(Draft(client.defaults, fields, True, self._time, self._assignments, traceback, self.spans))

    def __enter__(self) -> Self:
        current = self._client.current
        self._outer = current.get()
        current.set(self)
        self.begin()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.end(error)
        current = self._client.current
        # A generator's block may end in another context than it began in.
        if current.get() is self:
            current.set(self._outer)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)


def _is_failure(error: BaseException) -> bool:
    """Cancellation is one, since a timeout is. A reader that stops early, or a clean exit, is none."""
    if isinstance(error, SystemExit):
        return error.code not in (None, 0)
    return not isinstance(error, GeneratorExit)
