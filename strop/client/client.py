"""One API for an agent, whether Strop is embedded, behind HTTP or on Kafka."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import time
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack, overload

from msgspec import to_builtins

from strop.client.assignment import Assignment, Strategies
from strop.client.briefs import Brief, Briefs
from strop.client.delivery import Delivery
from strop.client.destination import Destination
from strop.client.recommendations import Recommendation, Recommendations
from strop.client.runs import Draft, OpenRun, RunFields, detach_context, new_id
from strop.client.tracking import Function, Tracker
from strop_schemas import limits
from strop_schemas.ci import ci_job
from strop_schemas.errors import StropError
from strop_schemas.lessons import BUDGET, Kind
from strop_schemas.run import DEFAULT_SLOT
from strop_schemas.strategies import Config

if TYPE_CHECKING:
    from strop.client.followers import SomeFollower
    from strop_schemas.events import Event

Result = TypeVar("Result")
Assignments = Assignment | Sequence[Assignment] | None

FLUSH_SECONDS = 10.0


class Client:
    """Records one agent's runs and tells it which strategy to use. Share it between threads, tasks and forks.

    It talks to the server at `url`, else to `kafka`, else to the embedded log in `home`. Each defaults to STROP_ and
    its name in capitals, as `token` does. `revision`, `source` and `context` go with every run. The first assignment
    waits up to `wait` seconds for the agent's decisions.

    Only this constructor raises, with a StropError for a setting that cannot work. An outage or a bad run never does.
    """

    def __init__(
        self,
        agent: str,
        *,
        url: str | None = None,
        token: str | None = None,
        kafka: str | None = None,
        home: str | Path | None = None,
        revision: str | None = None,
        source: str | None = None,
        context: Mapping[str, object] | None = None,
        wait: float = 2.0,
    ) -> None:
        # pydantic and the transport load here, and not on a background thread that a fork could cut short.
        from strop.client.sessions import session_for

        if not (isinstance(agent, str) and 0 < len(agent) <= limits.NAME_CHARS and agent.isprintable()):
            raise StropError(f"an agent's name is 1 to {limits.NAME_CHARS} printable characters")
        self.agent, self._wait = agent, wait
        ci = ci_job(os.environ)
        # Without these, the jobs of a matrix would look like retries of one test.
        of_job = {name: value for name in ("build", "job", "branch") if (value := getattr(ci, name))}
        given = {
            "agent": agent,
            "revision": revision or ci.revision,
            "source": source or ci.source,
            "context": of_job | dict(context or {}),
        }
        self.defaults: dict[str, Any] = {name: value for name, value in given.items() if value}
        self.session = session_for(Destination.chosen(url, token, kafka, home))
        self.put: Callable[[Draft], None] = self.session.put
        self.current: ContextVar[OpenRun | None] = ContextVar("strop_run", default=None)

    def run(
        self, task: object = None, *, key: object = None, assignment: Assignments = None, **fields: Unpack[RunFields]
    ) -> OpenRun:
        """For `with` or `async with`: records the block as a run. `key` is what a sticky experiment sticks to."""
        return OpenRun(self, key, _listed(assignment) if assignment else (), {"task": task, **fields})

    @overload
    def track(self, function: Function, /) -> Function: ...

    @overload
    def track(
        self,
        /,
        *,
        task: object = None,
        key: object = None,
        success: Callable[[Any], object] | None = None,
        **fields: Unpack[RunFields],
    ) -> Callable[[Function], Function]: ...

    def track(
        self,
        function: Any = None,
        /,
        *,
        task: Any = None,
        key: Any = None,
        success: Any = None,
        **fields: Unpack[RunFields],
    ) -> Any:
        """Decorates a function, coroutine or generator, so that each call is a run.

        `task` and `key` may be functions of the call's arguments, and `success` is a function of its result.
        """
        tracker = Tracker(self, task, key, success, dict(fields))
        return tracker if function is None else tracker(function)

    def current_run(self) -> OpenRun:
        """The innermost run of this thread or task. Outside any, a stand-in that is never recorded."""
        run = self.current.get()
        return run if run and run.is_open else self.run()

    def record(
        self, task: object = None, *, success: bool, assignment: Assignments = None, **fields: Unpack[RunFields]
    ) -> str:
        """Records a run that has already ended, and returns its id."""
        run: dict[str, Any] = {"task": task, "success": success, **fields}
        run_id = run["run_id"] = run.get("run_id") or new_id()
        detach_context(run)
        self.put(Draft(self.defaults, run, True, time(), _listed(assignment) if assignment else ()))
        return run_id

    def score(self, run_id: str, score: float, name: str | None = None) -> None:
        """Scores a run from 0 to 1, at any time and from any process. With `name`, it is one of the run's `scores`."""
        self.send({"type": "run_scored", "run_id": run_id, "score": score} | ({"name": name} if name else {}))

    def send(self, event: "Mapping[str, Any] | Event") -> None:
        """Queues any event that is not for operators. It gets this agent and a new id unless it has its own."""
        fields = dict(event) if isinstance(event, Mapping) else event.to_fields()
        id_field = "run_id" if fields.get("type", "run") == "run" else "event_id"
        fields[id_field] = fields.get(id_field) or new_id()
        self.put(Draft({"agent": self.agent}, fields))

    def assign(
        self,
        default: str | None = None,
        config: Config | None = None,
        *,
        slot: str = DEFAULT_SLOT,
        key: object = None,
        context: Mapping[str, object] | None = None,
    ) -> Assignment:
        """A new draw of the strategy for a slot, to pass to `run` or `record`. `OpenRun.assign` does both steps.

        `default` is the strategy until a decision names one. The strategy's own config is laid over `config`.
        Routing goes by `context`, so record the run with the same.
        """
        strategies = self.following(Strategies)
        it = strategies.assign(slot, key, default, self._as_logged(context) if strategies.context_keys(slot) else None)
        # A deep copy, so that no run can change what the next one gets.
        own = to_builtins(it.config)
        return Assignment(
            slot, it.strategy, {**config, **own} if config else own, it.experiment, it.weights, it.sticky_key
        )

    def recommend(
        self, context: Mapping[str, object] | None = None, default: str | None = None, *, slot: str = DEFAULT_SLOT
    ) -> Recommendation:
        """The strategy that does best on ordinary traffic in this context, or `default` while none is clearly ahead."""
        return self.following(Recommendations).recommend(self._as_logged(context), slot, default)

    def brief(self, task: object = None, context: Mapping[str, object] | None = None, budget: int = BUDGET) -> Brief:
        """The lessons for one run, in at most `budget` characters. `OpenRun.brief` also reports them with the run."""
        return self.following(Briefs).brief(None if task is None else str(task), self._as_logged(context), budget)

    def propose_lesson(
        self,
        text: str,
        kind: Kind = "fact",
        *,
        task: object = None,
        context: Mapping[str, object] | None = None,
        run_ids: Sequence[str] = (),
    ) -> None:
        """Proposes a lesson that these runs support. No brief carries it until an operator approves it."""
        from strop_schemas.run_model import context_as_text  # Loaded by the constructor.

        scope = {"task": None if task is None else str(task), "context": context_as_text(dict(context or {})) or {}}
        cited = [run_ids] if isinstance(run_ids, str) else list(run_ids)
        self.send({"type": "lesson_suggested", "text": text, "kind": kind, "run_ids": cited, **scope})

    def _as_logged(self, context: Mapping[str, object] | None) -> dict[str, str]:
        from strop_schemas.run_model import context_as_text  # Loaded by the constructor.

        return context_as_text({**self.defaults.get("context", {}), **(context or {})}) or {}

    def following(self, kind: "type[SomeFollower]") -> "SomeFollower":
        """The follower of this kind, as of the latest decision. Ask each time: a reconnection replaces it."""
        session = self.session
        feed = session.ready_feeds.get(self.agent) or session.feed(self.agent, self._wait)
        return feed.followers[kind]

    def ready(self) -> None:
        """Does now the first read of the decisions, which the first assignment would otherwise wait for."""
        self.following(Strategies)

    def flush(self, timeout: float = FLUSH_SECONDS) -> bool:
        """True once all that was recorded is durable in Strop's log. False leaves the rest in the spool."""
        return self.session.flush(timeout)

    def close(self, timeout: float = FLUSH_SECONDS) -> bool:
        """Flushes, and ends the threads and connections. Using a client of this destination starts them again."""
        return self.session.close(timeout, self.agent)

    def delivery(self) -> Delivery:
        return replace(self.session.delivery)

    async def aready(self) -> None:
        if self.agent not in self.session.ready_feeds:
            await _off_the_loop(self.ready)

    async def aflush(self, timeout: float = FLUSH_SECONDS) -> bool:
        return await _off_the_loop(partial(self.flush, timeout))

    async def aclose(self, timeout: float = FLUSH_SECONDS) -> bool:
        return await _off_the_loop(partial(self.close, timeout))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        await self.aready()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


def _listed(assignments: Assignment | Sequence[Assignment]) -> Sequence[Assignment]:
    return tuple(assignments) if isinstance(assignments, list | tuple) else (assignments,)  # type: ignore[return-value]


async def _off_the_loop(work: Callable[[], Result]) -> Result:
    from asyncio import to_thread  # Slow to import, and loaded already if this runs.

    return await to_thread(work)
