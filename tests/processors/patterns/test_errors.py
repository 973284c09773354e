"""Errors as languages, wrappers and providers' SDKs write them."""

import asyncio
import traceback

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from strop_processors.patterns.grouping import Grouping
from strop_processors.patterns.headline import headline

GO_TEST = """--- FAIL: TestTotal (0.00s)
panic: runtime error: index out of range [5] with length 3 [recovered]
\tpanic: runtime error: index out of range [5] with length 3

goroutine 7 [running]:
testing.tRunner.func1.2({0x5, 0xc0})
\t/usr/local/go/src/testing/testing.go:1545 +0x238
example.com/shop/log.Recover()
\t/src/log.go:3 +0x1
panic({0x5?, 0xc0?})
\t/usr/local/go/src/runtime/panic.go:914 +0x21f
example.com/shop/cart.(*Cart).Total(...)
\t/src/cart.go:12
"""
RUST = "thread 'main' (12) panicked at src/cart.rs:22:5:\nattempt to divide by zero\n"
RUST_NOTE = "note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace"
RUST_FRAMES = """stack backtrace:
   0: __rustc::rust_begin_unwind
             at /rustc/1/library/std/src/panicking.rs:697:5
   1: core::panicking::panic_fmt
   2: shop::cart::total::h0123456789abcdef
"""
DOTNET = """System.AggregateException: One or more errors occurred. (No cart)
 ---> System.InvalidOperationException: No cart
   at System.Linq.Enumerable.First[T](IEnumerable`1 source)
   at Shop.Cart.<TotalAsync>d__3.MoveNext() in /src/Cart.cs:line 12
   --- End of inner exception stack trace ---
   at System.Threading.Tasks.Task.Wait()
 ---> (Inner Exception #1) System.TimeoutException: Slow<---
"""
NODE = """TypeError: fetch failed
    at node:internal/deps/undici/undici:1:2 {
  [cause]: Error: connect ECONNREFUSED 127.0.0.1:1
      at TCPConnectWrap.afterConnect [as oncomplete] (node:net:1:2) {
"""
BEDROCK = "botocore.errorfactory.{0}: An error occurred ({0}) when calling the Converse operation{2}: {1}"
ANTHROPIC = "anthropic.{}: Error code: {} - {{'type': 'error', 'error': {{'type': '{}', 'message': '{}'}}}}"
OPENAI = "openai.{}: Error code: {} - {{'error': {{'message': '{}', 'type': '{}', 'param': None, 'code': '{}'}}}}"
GOOGLE = "google.genai.errors.ClientError: {0} {1}. {{'error': {{'code': {0}, 'message': '{2}', 'status': '{1}'}}}}"
LITELLM = 'litellm.{}: AnthropicException - {{"type":"error","error":{{"type":"{}","message":"{}"}}}}'
NO_QUOTA = "You exceeded your current quota, please check your plan and billing details."
INVALID = "invalid_request_error"


def trace_of(function):
    try:
        function()
    except BaseException:
        return traceback.format_exc()


def in_task_groups(*errors):
    async def call_tool(error):
        raise error

    async def inner():
        async with asyncio.TaskGroup() as tasks:
            for error in errors:
                tasks.create_task(call_tool(error))

    async def outer():
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(inner())

    return trace_of(lambda: asyncio.run(outer()))


class Order(pydantic.BaseModel):
    name: str
    counts: list[int]


def invalid(**fields):
    return trace_of(lambda: Order(**fields))


def patterns_of(texts):
    grouping = Grouping()
    return len({grouping.current(group.id).id for group in [grouping.add(text) for text in texts]})


@pytest.mark.parametrize(
    ("text", "message", "origin"),
    [
        (GO_TEST, "panic: runtime error: index out of range [5] with length 3", "cart.Cart.Total"),
        (RUST + RUST_NOTE, "panic: attempt to divide by zero", "src/cart.rs"),
        (RUST + RUST_FRAMES, "panic: attempt to divide by zero", "cart::total"),
        ("thread 'main' panicked at 'no cart', src/cart.rs:2:5", "panic: no cart", "src/cart.rs"),
        (DOTNET, "System.InvalidOperationException: No cart", "Cart.TotalAsync"),
        ("System.AggregateException: One or more errors occurred. (No cart (7)) (Slow)", "No cart (7)", ""),
        (NODE, "Error: connect ECONNREFUSED 127.0.0.1:1", ""),
        (in_task_groups(OSError("b"), KeyError("a")), "KeyError: 'a'", "call_tool"),
        (in_task_groups(KeyError("a"), OSError("b")), "KeyError: 'a'", "call_tool"),
        (trace_of(lambda: exec("raise ExceptionGroup('g', [KeyError(1)])")), "KeyError: 1", ""),
        (repr(ExceptionGroup("g", [ExceptionGroup("h", [KeyError("a")])])), "KeyError('a')", ""),
        (invalid(counts=[]), "ValidationError: Field required", "Order.name"),
        (
            "1 validation error for Order\n  Value error, no items [type=value_error]",
            "ValidationError: Value error, no items",
            "Order",
        ),
        (BEDROCK.format("Throttled", "Wait: a bit", " (reached max retries: 4)"), "Throttled: Wait: a bit", ""),
    ],
    ids=range(14),
)
def test_the_fault_and_its_origin_are_found_inside_a_wrapper(text, message, origin):
    assert headline(text) == (message, origin)


def test_pydantics_faults_are_told_by_field_and_kind_and_not_by_value_or_index():
    assert patterns_of([invalid(name="a", counts=counts) for counts in (["x"], [1, "y z"])]) == 1
    assert (
        patterns_of([invalid(counts=[]), invalid(name="a"), invalid(name=1, counts=[]), invalid(name="a", counts=1)])
        == 4
    )


@pytest.mark.parametrize(
    "opening",
    [
        BEDROCK.format("ValidationException", "{}", ""),
        "The agent could not finish the step that it was given: {}",
        "rpc error: code = Unknown desc = could not run the nightly job for tenant: {}",
    ],
)
def test_an_opening_does_not_merge_the_faults_behind_it(opening):
    faults = ["A text block is blank.", "It has to start with a user.", "No tools were given for these tool blocks."]
    faults += ["Roles do not alternate", "the image is far too wide", "two stop texts are alike", "seats are sold out"]
    assert patterns_of([opening.format(fault) for fault in faults]) == len(faults)


@pytest.mark.parametrize(
    ("text", "category"),
    [
        (BEDROCK.format("ThrottlingException", "Too many tokens, please wait.", ""), "rate_limit"),
        (BEDROCK.format("ValidationException", "Input is too long for requested model.", ""), "context_length"),
        (BEDROCK.format("ValidationException", "The provided model identifier is invalid.", ""), "unknown_model"),
        (BEDROCK.format("ValidationException", "The toolConfig field must be defined.", ""), "bad_request"),
        (BEDROCK.format("ModelTimeoutException", "Try again.", ""), "timeout"),
        (BEDROCK.format("AccessDeniedException", "You lack access to the model.", ""), "permission"),
        (BEDROCK.format("ServiceUnavailableException", "Unable to process it.", ""), "network"),
        (ANTHROPIC.format("BadRequestError", 400, INVALID, "Your credit balance is too low."), "billing"),
        (ANTHROPIC.format("BadRequestError", 400, INVALID, "prompt is too long: 9 tokens > 8"), "context_length"),
        (ANTHROPIC.format("BadRequestError", 400, INVALID, "messages: roles must alternate"), "bad_request"),
        (ANTHROPIC.format("BadRequestError", 400, INVALID, "max_tokens: 9000 > 8192, the most"), "bad_request"),
        (ANTHROPIC.format("NotFoundError", 404, "not_found_error", "model: claude-9"), "unknown_model"),
        (ANTHROPIC.format("RateLimitError", 429, "rate_limit_error", "Lower the token limit"), "rate_limit"),
        (ANTHROPIC.format("OverloadedError", 529, "overloaded_error", "Overloaded"), "rate_limit"),
        (ANTHROPIC.format("InternalServerError", 500, "api_error", "Something broke"), "network"),
        (OPENAI.format("RateLimitError", 429, NO_QUOTA, "insufficient_quota", "insufficient_quota"), "billing"),
        (OPENAI.format("RateLimitError", 429, "Request too large: too many tokens", "tokens", "x"), "rate_limit"),
        (OPENAI.format("AuthenticationError", 401, "Incorrect key", INVALID, "invalid_api_key"), "permission"),
        (OPENAI.format("NotFoundError", 404, "The model `x` does not exist", INVALID, "x"), "unknown_model"),
        (OPENAI.format("BadRequestError", 400, "Blocked", INVALID, "content_filter"), "refusal"),
        ("openai.APIConnectionError: Connection error.", "network"),
        (GOOGLE.format(429, "RESOURCE_EXHAUSTED", NO_QUOTA), "rate_limit"),
        (GOOGLE.format(400, "INVALID_ARGUMENT", "API key not valid."), "permission"),
        (GOOGLE.format(400, "INVALID_ARGUMENT", "The input token count (9) is too high"), "context_length"),
        (GOOGLE.format(404, "NOT_FOUND", "models/gemini-9 is not found for API version v1"), "unknown_model"),
        (f"google.api_core.exceptions.ResourceExhausted: 429 {NO_QUOTA}", "rate_limit"),
        (LITELLM.format("BadRequestError", INVALID, "Your credit balance is too low."), "billing"),
        (LITELLM.format("InternalServerError", "overloaded_error", "Overloaded"), "rate_limit"),
        (LITELLM.format("ContextWindowExceededError", INVALID, "Too much"), "context_length"),
        ('{"type":"error","error":{"type":"strange_error","message":"Nobody knows"}}', "other"),
        (RUST + RUST_NOTE, "crash"),
        ("AssertionError: the page should say connection refused", "assertion"),
        ("OSError: Disk quota exceeded", "disk"),
        ("asyncio.exceptions.CancelledError", "cancelled"),
    ],
)
def test_an_error_type_outranks_the_words_of_its_message(text, category):
    assert Grouping().add(text).category == category


SAMPLES = [GO_TEST, RUST + RUST_FRAMES, DOTNET, NODE, in_task_groups(KeyError("a")), invalid()]


@given(st.lists(st.sampled_from([line for text in SAMPLES for line in text.splitlines(keepends=True)])), st.integers(1))
def test_any_jumble_of_traces_cut_anywhere_is_read(lines, length):
    assert Grouping().add("x" + "".join(lines)[:length]).count == 1
