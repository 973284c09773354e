"""Rows that a JSON object holds in a list, as evaluation tools and APIs write them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

Fields = dict[str, Any]

_DEEPEST_LIST = 4
# Correct, partly correct, incorrect, and no answer.
_INSPECT_GRADES = {"c": 1, "p": 0.5, "i": 0, "n": 0, "yes": 1, "no": 0, "true": 1, "false": 0}


def value_at(value: Any, path: str) -> Any:
    """The value at a path such as "results.items", or None."""
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def lists_of_objects(document: Fields, prefix: str = "") -> Iterator[str]:
    """The dotted path of each list of objects in the document."""
    for name, value in document.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            yield prefix + name
        elif isinstance(value, dict) and prefix.count(".") < _DEEPEST_LIST:
            yield from lists_of_objects(value, f"{prefix}{name}.")


def _share(value: Any) -> float | None:
    try:
        share = float(_INSPECT_GRADES.get(str(value).lower(), value))
    except (TypeError, ValueError, OverflowError):
        return None
    return share if 0 <= share <= 1 else None


def _items(value: Any) -> list[tuple[str, Any]]:
    return list(value.items()) if isinstance(value, dict) else []


def _promptfoo_run(row: Fields, document: Fields) -> Fields:
    provider, prompts = (
        value_at(row, "provider.label") or value_at(row, "provider.id"),
        value_at(document, "results.prompts"),
    )
    # promptfoo lists each prompt once for each provider. A label is often the whole prompt, so the id is used.
    if isinstance(prompts, list) and len({str(value_at(it, "id")) for it in prompts}) > 1:
        provider = f"{provider} {str(row.get('promptId'))[:8]}"
    return {
        "success": row.get("success"),
        "task": value_at(row, "testCase.description") or f"test {row.get('testIdx')}",
        "strategy": provider,
        "score": _share(row.get("score")),
        "scores": {name: _share(value) for name, value in _items(row.get("namedScores"))},
        "duration_ms": row.get("latencyMs"),
        "cost_usd": row.get("cost"),
        "tokens": value_at(row, "response.tokenUsage.total"),
        "error": row.get("error"),
        "timestamp": value_at(document, "results.timestamp"),
    }


def _inspect_run(sample: Fields, log: Fields) -> Fields:
    scores = {name: _share(value_at(score, "value")) for name, score in _items(sample.get("scores"))}
    score, error = next(iter(scores.values()), None), value_at(sample, "error.message")
    tokens = [
        count for _, usage in _items(sample.get("model_usage")) if type(count := value_at(usage, "total_tokens")) is int
    ]
    return {
        "success": False if error else None if score is None else score == 1,
        "task": f"{value_at(log, 'eval.task')}::{sample.get('id')}",
        "strategy": value_at(log, "eval.model"),
        "score": score,
        "scores": scores if len(scores) > 1 else None,
        "duration_s": sample.get("total_time"),
        "tokens": sum(tokens) if tokens else None,
        "error": error,
        "revision": value_at(log, "eval.revision.commit"),
        "timestamp": sample.get("started_at") or value_at(log, "eval.created"),
    }


class Tool(NamedTuple):
    # A path that only this tool's files have.
    sign: str
    rows: str
    to_run: Callable[[Fields, Fields], Fields]


_TOOLS = (
    Tool("results.stats", "results.results", _promptfoo_run),
    Tool("eval.task", "samples", _inspect_run),
)


def tool_of(document: Any) -> Tool | None:
    return next((it for it in _TOOLS if value_at(document, it.sign) and value_at(document, it.rows)), None)
