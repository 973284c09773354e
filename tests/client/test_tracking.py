import asyncio
import inspect

import pytest


def outcomes(runs):
    return [(it.task, it.success) for it in runs]


def test_each_call_is_a_run_named_by_its_arguments_and_judged_by_its_result(client, logged):
    @client.track(task=lambda number: f"halve-{number}", success=float.is_integer)
    def halve(number):
        """Doc."""
        client.current_run().tokens = number
        return number / 2

    assert (halve(4), halve(number=3)) == (2, 1.5)
    assert (halve.__name__, halve.__doc__, list(inspect.signature(halve).parameters)) == ("halve", "Doc.", ["number"])
    assert [(it.task, it.success, it.tokens) for it in logged()] == [("halve-4", True, 4), ("halve-3", False, 3)]


def test_a_broken_task_or_success_function_does_not_break_the_call(client, logged, caplog):
    @client.track(task=lambda: "takes no argument", success=lambda result: result["ok"])
    def work(_):
        return None

    assert work(1) is None
    (run,) = logged()
    assert (run.task, run.success) == (None, False) and "TypeError" in run.error
    assert "without their task" in caplog.text


def test_a_coroutine_is_recorded_when_it_ends(client, logged):
    class Agent:
        @client.track
        async def work(self, divisor):
            await asyncio.sleep(0)
            return 1 / divisor

    assert inspect.iscoroutinefunction(Agent.work)
    assert asyncio.run(Agent().work(1)) == 1
    with pytest.raises(ZeroDivisionError):
        asyncio.run(Agent().work(0))
    assert outcomes(logged()) == [(None, True), (None, False)]


def test_a_generator_is_one_run_and_is_current_only_inside(client, logged):
    @client.track(task="echo")
    def echo():
        try:
            while word := (yield "ready"):
                client.current_run().tokens += len(word)
        except KeyError:
            yield "caught"
        return "done"

    steps = echo()
    assert (next(steps), steps.send("four")) == ("ready", "ready")
    assert not client.current_run().is_open and logged() == []
    assert steps.throw(KeyError()) == "caught"
    with pytest.raises(StopIteration, match="done"):
        next(steps)
    abandoned, broken = echo(), echo()
    next(abandoned), next(broken)
    abandoned.close()
    with pytest.raises(ValueError):
        broken.throw(ValueError())
    assert [(it.success, it.tokens) for it in logged()] == [(True, 4), (True, None), (False, None)]


def test_an_async_generator_is_one_run(client, logged):
    closed = []

    @client.track(task=lambda words: words)
    async def stream(words):
        try:
            for word in words.split():
                await asyncio.sleep(0)
                client.current_run().tokens += int(word)
                yield word
        finally:
            closed.append(words)

    async def main():
        assert [word async for word in stream("1 2")] == ["1", "2"]
        with pytest.raises(ValueError):
            _ = [word async for word in stream("1 x")]
        early = stream("5 6")
        await anext(early)
        await early.aclose()

    asyncio.run(main())
    assert closed == ["1 2", "1 x", "5 6"]
    assert [(it.success, it.tokens) for it in logged()] == [(True, 3), (False, 1), (True, 5)]
