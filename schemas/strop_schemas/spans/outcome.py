"""Whether a span failed, judged as Strop's client judges a run."""

import re

from strop_schemas.spans.tracers.tracer import Attributes

OK, ERROR = 1, 2

_SIGNS_OF_FAILURE = frozenset(("cancellation", "error.type", "error.message"))
# Frameworks raise these to wait for a person or to pass control on.
_PAUSES = ("GraphInterrupt", "NodeInterrupt", "ParentCommand", "ApprovalRequired", "CallDeferred")
# A reader that stops early, or a clean exit.
_CLEAN_END = re.compile(r"[\w.]*(?:GeneratorExit\b.*|SystemExit(?:: 0|: None)?)", re.DOTALL)
# The message of these says nothing, and the fault is in the stack trace.
_WRAPPERS = re.compile(r"(?:ExceptionGroup|Aggregate(?:Error|Exception)|RetryError|(?:Execution|Completion)Exception)$")
_PYTHON_SOURCE = re.compile(r"^(?: *\| )?+ {4}(?! *[|+]).*\n", re.MULTILINE)


def outcome_of(status: int, message: str, attributes: Attributes, raised: Attributes | None) -> tuple[str | None, bool]:
    """The error if the span failed, and whether it paused instead. `raised` is its last exception event."""
    if status != ERROR and raised is None and _SIGNS_OF_FAILURE.isdisjoint(attributes):
        return None, False
    exception = raised or {}
    kind = str(exception.get("exception.type") or attributes.get("cancellation") or attributes.get("error.type") or "")
    has_escaped = raised is not None and str(raised.get("exception.escaped")).lower() != "false"
    # A cancellation is usually a time-out, though tracers leave its status unset.
    is_cancelled = "cancellation" in attributes or kind.endswith("CancelledError")
    is_marked = bool(attributes.get("error.type")) or "error.message" in attributes
    if not is_cancelled and (status == OK or not (status == ERROR or has_escaped or is_marked)):
        return None, False
    message = str(exception.get("exception.message") or message or attributes.get("error.message") or "")
    if kind.endswith(_PAUSES) or (not kind and message.startswith(_PAUSES)):
        return None, True
    error = message if message.startswith(kind) else f"{kind}: {message}".removesuffix(": ")
    if _CLEAN_END.fullmatch(error):
        return None, False
    if _WRAPPERS.search(kind):
        error = str(exception.get("exception.stacktrace") or error)
    # Python's stack traces quote code, which may hold a prompt.
    return _PYTHON_SOURCE.sub("", error) if '  File "' in error else error, False
