"""The decorator: each call of a function, coroutine or generator is one run."""

import inspect
import logging
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar, cast

from strop.client.runs import OpenRun, Recorder

Function = TypeVar("Function", bound=Callable[..., Any])

logger = logging.getLogger("strop.client")


@dataclass
class Tracker:
    """`task` and `key` are values, or functions of the call's arguments. `success` is a function of its result."""

    client: Recorder
    task: object
    key: object
    success: Callable[[Any], object] | None
    fields: dict[str, Any]
    has_warned: bool = False

    def __call__(self, function: Function) -> Function:
        if inspect.isasyncgenfunction(function):
            tracked = self._async_generator(function)
        elif inspect.isgeneratorfunction(function):
            tracked = self._generator(function)
        elif inspect.iscoroutinefunction(function):
            tracked = self._coroutine(function)
        else:
            tracked = self._function(function)
        return cast(Function, wraps(function)(tracked))

    def _function(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def tracked(*args: Any, **kwargs: Any) -> Any:
            with self._run(args, kwargs) as run:
                return self._judged(run, function(*args, **kwargs))

        return tracked

    def _coroutine(self, function: Callable[..., Any]) -> Callable[..., Any]:
        async def tracked(*args: Any, **kwargs: Any) -> Any:
            with self._run(args, kwargs) as run:
                return self._judged(run, await function(*args, **kwargs))

        return tracked

    def _generator(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def tracked(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            with _spanning(self._run(args, kwargs)) as run:
                steps = function(*args, **kwargs)
                advance, value = steps.send, None
                while True:
                    try:
                        with self._as_current(run):
                            item = advance(value)
                    except StopIteration as stop:
                        return self._judged(run, stop.value)
                    try:
                        advance, value = steps.send, (yield item)
                    except BaseException as error:
                        advance, value = steps.throw, error

        return tracked

    def _async_generator(self, function: Callable[..., Any]) -> Callable[..., Any]:
        async def tracked(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
            with _spanning(self._run(args, kwargs)) as run:
                steps = function(*args, **kwargs)
                advance, value = steps.asend, None
                while True:
                    try:
                        with self._as_current(run):
                            item = await advance(value)
                    except StopAsyncIteration:
                        return
                    try:
                        advance, value = steps.asend, (yield item)
                    except BaseException as error:
                        advance, value = steps.athrow, error

        return tracked

    def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> OpenRun:
        task = self._safely(self.task, args, kwargs) if callable(self.task) else self.task
        key = self._safely(self.key, args, kwargs) if callable(self.key) else self.key
        return self.client.run(task, key=key, **self.fields)

    def _judged(self, run: OpenRun, result: Any) -> Any:
        if (judge := self.success) is not None and run.success:
            try:
                run.success = bool(judge(result))
            except Exception as error:
                # A result that its own check cannot read is no success.
                run.fail(error)
        return result

    def _safely(self, function: Callable[..., object], args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            if not self.has_warned:
                self.has_warned = True
                logger.warning("runs are recorded without their task or key, whose function raised %r", error)
            return None

    @contextmanager
    def _as_current(self, run: OpenRun) -> Iterator[None]:
        """A generator shares its reader's context, so its run is current only while it takes a step."""
        outer = self.client.current.get()
        self.client.current.set(run)
        try:
            yield
        finally:
            self.client.current.set(outer)


@contextmanager
def _spanning(run: OpenRun) -> Iterator[OpenRun]:
    run.begin()
    try:
        yield run
    except BaseException as error:
        run.end(error)
        raise
    run.end()
