"""What is said of a decision, or of too many of one kind."""

import re
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, NamedTuple

from strop.formats import one_line
from strop_schemas.decision import Decision

# For each kind of decision that people hear of: its heading, and the next step. The most pressing come first.
KINDS = {
    "strategy_rolled_back": ("Strategy rolled back", "strop explain {id}"),
    "regression_detected": ("Regression", "strop explain {id}"),
    "strategy_applied": ("Strategy applied", "strop explain {id}"),
    "strategy_proposed": ("Strategy proposed", "strop approve {id}"),
    "lesson_proposed": ("Lesson proposed", "strop lessons show {subject}"),
    "experiment_held": ("Experiment held", "strop explain {id}"),
    "strategy_dropped": ("Challenger dropped", "strop explain {id}"),
    "lesson_retired": ("Lesson retired", "strop lessons show {subject}"),
    "regression_recovered": ("Recovered", "strop explain {id}"),
    "pattern_detected": ("New failure pattern", "strop explain {id}"),
}
_FIELDS = ("decision_id", "agent", "seq", "kind", "subject", "summary", "slot", "strategy", "experiment", "run_id")
_LINES_OF_A_SUMMARY = 10
# Look-alikes, or an invisible break, for what chat services read as a mention, a link or markup.
_INERT = {"@": "@\u200b", "<": "\u2039", ">": "\u203a", "](": "]\u200b(", "://": ":\u200b//", "`": "'", "&": "\uff06"}
_ACTIVE = re.compile("|".join(map(re.escape, _INERT)))


class Message(NamedTuple):
    """`id` is the same whenever the same message is sent again."""

    id: str
    payload: dict[str, Any]
    title: str
    text: str


def message_of(decision: Decision, base_url: str) -> Message:
    data = _data(decision, base_url)
    title = f"{KINDS[decision.kind][0]}: {inert(decision.agent, 80)}"
    text = f"{inert(decision.summary, 500)}\nNext: {data['next_step']}\n{data['link']}"
    return Message(decision.decision_id, _payload(decision.kind, decision.timestamp, data), title, text)


def summary_of(decisions: list[Decision], count: int, base_url: str) -> Message:
    """One message for `count` decisions of one kind, of which `decisions` are the first."""
    kind, shown = decisions[0].kind, decisions[:_LINES_OF_A_SUMMARY]
    link, listed = f"{base_url}/decisions?kind={kind}", [_data(it, base_url) for it in decisions]
    data = {"kind": kind, "count": count, "decisions": listed, "link": link, "next_step": "strop status"}
    lines = [f"{inert(it.agent, 40)}: {inert(it.summary, 120)}" for it in shown]
    lines += [f"And {count - len(shown):,} more."] * (count > len(shown))
    message_id = "summary_" + sha256(f"{decisions[0].decision_id} {count}".encode()).hexdigest()[:20]
    text = "\n".join([*lines, "Next: strop status", link])
    return Message(message_id, _payload("summary", None, data), f"{KINDS[kind][0]}: {count:,} more times", text)


def inert(text: str, most_chars: int) -> str:
    """Users' text as one line that can mention no one, and link to nothing."""
    line = one_line("".join(it if it.isprintable() else " " for it in text), most_chars)
    return _ACTIVE.sub(lambda match: _INERT[match[0]], line)


def _data(decision: Decision, base_url: str) -> dict[str, Any]:
    """Without the evidence, which may quote runs at length."""
    next_step = KINDS[decision.kind][1].format(id=decision.decision_id, subject=decision.subject)
    fields = {name: getattr(decision, name) for name in _FIELDS}
    return fields | {"link": f"{base_url}/decision?id={decision.decision_id}", "next_step": next_step}


def _payload(kind: str, time: datetime | None, data: dict[str, Any]) -> dict[str, Any]:
    return {"type": kind, "timestamp": (time or datetime.now(UTC)).isoformat(), "data": data}
