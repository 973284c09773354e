"""How a function becomes an operation that every interface offers, and the checks that come before it runs."""

import inspect
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from typing import Any, Generic, TypeVar, cast, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from strop.app.core.callers import Caller
from strop.app.core.lookup import check_agent
from strop.app.core.models import Action, Outcome, Request
from strop.app.core.retention import removed_runs
from strop.app.core.session import Session
from strop.app.roles import Role
from strop.formats import counted
from strop_schemas.errors import Ambiguous, BadEvent, NotFound, Refused, StropError
from strop_schemas.fields import cause_of

In = TypeVar("In", bound=Request)
Out = TypeVar("Out")

_DECLARED: dict[str, "Operation[Any, Any]"] = {}


class Answer(BaseModel, Generic[Out]):
    model_config = ConfigDict(defer_build=True)

    data: Out
    notices: list[str] = Field(description="What to know about this answer, such as that the store lags.")
    events_behind: int = Field(description="Events in the whole log that were not learned yet.")


@dataclass(frozen=True)
class Operation(Generic[In, Out]):
    """Call it as the function that it wraps. `function` skips the checks, for use inside another operation."""

    function: Callable[[Session, In], Out]
    is_action: bool
    role: Role
    new_agents: bool
    reads_log: bool
    reads_runs: bool

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def topic(self) -> str:
        return self.function.__module__.removeprefix("strop.app.").partition(".")[0]

    @property
    def description(self) -> str:
        return inspect.getdoc(self.function) or ""

    @cached_property
    def request_type(self) -> type[In]:
        return cast(type[In], get_type_hints(self.function)["request"])

    @cached_property
    def result_type(self) -> type[Out]:
        return cast(type[Out], get_type_hints(self.function)["return"])

    @property
    def answer_type(self) -> type[Answer[Out]]:
        return cast(type[Answer[Out]], Answer.__class_getitem__(self.result_type))

    @property
    def is_stream(self) -> bool:
        """Its result is bytes of any length, which come a piece at a time."""
        return get_origin(self.result_type) is Iterator

    def request(self, fields: Mapping[str, Any]) -> In:
        """Fields that are None take their defaults."""
        try:
            return self.request_type.model_validate({name: it for name, it in fields.items() if it is not None})
        except ValidationError as error:
            raise StropError(cause_of(error)) from None

    def allows(self, roles: frozenset[Role]) -> bool:
        """A viewer may ask whatever a reporter may."""
        return self.role in roles or (self.role is Role.reporter and not self.is_action and Role.viewer in roles)

    def check_role(self, caller: Caller) -> None:
        if not self.allows(caller.roles):
            caller.require(self.role, self.name)

    def __call__(self, session: Session, request: In) -> Out:
        self.check_role(session.caller)
        if agent := getattr(request, "agent", None):
            session.caller.require_agent(agent)
            if not self.reads_log:
                check_agent(session, agent, self.new_agents)
        if not isinstance(request, Action):
            return self._run(session, request)
        if not (earlier := session.earlier_outcome(request)):
            try:
                return self._run(session, request)
            except (NotFound, Refused) as error:
                # What stands in the way may be the doing of this same request, sent twice at once.
                if isinstance(error, BadEvent) or not (earlier := session.earlier_outcome(request)):
                    raise
        return self.result_type(**dict(earlier))

    def _run(self, session: Session, request: In) -> Out:
        if not (self.reads_runs and (removed := removed_runs(session))):
            return self.function(session, request)
        if not self.is_action:
            session.lacks_runs = True
            session.notify(f"{removed}: lists of runs, and figures counted from them, leave those out")
        try:
            return self.function(session, request)
        except NotFound as error:
            raise NotFound(f"{error} ({removed})") from None

    def answer(self, session: Session, request: In) -> Answer[Out]:
        """The result, with what the caller should know about it."""
        self.check_role(session.caller)
        behind = 0 if self.reads_log else session.catch_up()
        lag = f"the store lags: {counted(behind, 'event')} {'is' if behind == 1 else 'are'} logged but not learned yet"
        try:
            result = self(session, request)
        except StropError as error:
            if behind and isinstance(error, NotFound | Ambiguous | Refused):
                raise type(error)(f"{error} ({lag})") from None
            raise
        # An action has waited for all that was logged before it.
        if isinstance(result, Outcome) and result.changed:
            behind = 0
        if behind:
            session.notify(lag)
        return Answer.model_construct(data=result, notices=session.notices, events_behind=behind)


@dataclass(frozen=True)
class _Declaration:
    is_action: bool
    role: Role
    new_agents: bool
    reads_log: bool
    reads_runs: bool

    def __call__(self, function: Callable[[Session, In], Out]) -> Operation[In, Out]:
        operation = Operation(function, self.is_action, self.role, self.new_agents, self.reads_log, self.reads_runs)
        name = operation.name
        assert name not in _DECLARED, f"two operations are named {name}"
        assert operation.description, f"{name} needs a docstring, which the API and MCP show"
        if issubclass(operation.request_type, Action):
            assert self.is_action and issubclass(operation.result_type, Outcome), f"{name} must return an Outcome"
        _DECLARED[name] = operation
        return operation


def question(
    role: Role = Role.viewer, *, new_agents: bool = False, reads_log: bool = False, reads_runs: bool = False
) -> _Declaration:
    """Declares a function that only reads. With `new_agents`, the request may name an agent that has no events.

    With `reads_log`, nothing touches the tables before it runs, so it works while they are damaged or behind.
    With `reads_runs`, the caller hears of it if retention has removed some.
    """
    return _Declaration(False, role, new_agents, reads_log, reads_runs)


def action(role: Role = Role.operator, *, new_agents: bool = False, reads_runs: bool = False) -> _Declaration:
    """Declares a function that changes something. It takes an `Action` and returns an `Outcome`."""
    return _Declaration(True, role, new_agents, False, reads_runs)


@cache
def operations() -> dict[str, Operation[Any, Any]]:
    """Every topic's, by name."""
    package = import_module("strop.app")
    for module in pkgutil.walk_packages(package.__path__, "strop.app."):
        import_module(module.name)
    return dict(sorted(_DECLARED.items(), key=lambda it: (it[1].topic, it[0])))
