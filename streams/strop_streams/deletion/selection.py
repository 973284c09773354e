"""Finds the runs that an erasure is about, and the words that only those runs said."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from unicodedata import normalize

import msgspec

from strop_processors.erasure import WORD, phrases_in, unescaped, whole_text
from strop_schemas.events import AnyEvent, Event
from strop_schemas.events.erasure import Selector
from strop_schemas.events.rejection import Rejection
from strop_schemas.json_codec import parse_json
from strop_schemas.redaction import as_logged, hashed_key, redact_context_value
from strop_schemas.run import Run
from strop_streams.checkpoints.checkpoint import STATE, checkpoints_in, rows_in, states_in
from strop_streams.clickhouse.database import Row
from strop_streams.deletion.vocabulary import vocabulary
from strop_streams.encoded_events import EncodedEvents
from strop_streams.event_keys import event_keys
from strop_streams.log import CHECKPOINT, Batch, Log, Positions
from strop_streams.shares import only_agents

_LETTERS = re.compile(r"[^\W\d_]+")
# Spelled the same in JSON.
_PLAIN_WORD = re.compile(r"[A-Za-z0-9]+")
# A shorter number or word would also be found in counts and in other people's text.
_FEWEST_DIGITS, _FEWEST_BYTES = 6, 3
# In words. Each length costs a pass over every text, so only the selected value may be longer.
_LONGEST_PHRASE = 8
# Events whose every field may name something that steers an agent, and the fields that do so in the others.
_STEERING_EVENTS = ("experiment_started", "policy_set")
_STEERING_FIELDS = ("agent", "by", "slot", "strategy", "experiment")


@dataclass(frozen=True)
class Selection:
    """`value` is that of the context's `key`, a run's id, a sticky key, or with selector "agent" nothing."""

    selector: Selector
    value: str = ""
    key: str = ""
    agent: str | None = None

    @cached_property
    def spellings(self) -> set[str]:
        """As it was given, with its accents joined or apart, and as it is logged."""
        if self.selector == "context":
            forms = {self.value, normalize("NFC", self.value), normalize("NFD", self.value)}
            return forms | {redact_context_value(self.key, it) for it in forms}
        return {self.value, hashed_key(self.value)} if self.selector == "key" else {self.value} - {""}

    def takes(self, run: Run) -> bool:
        match self.selector:
            case "context":
                return any(k.strip() == self.key and v.strip() in self.spellings for k, v in _pairs(run))
            case "key":
                return not self.spellings.isdisjoint(_sticky_keys(run))
        return self.selector == "agent" or run.run_id == self.value

    def similar_in(self, run: Run) -> list[str]:
        """Its KEY=VALUE pairs that may mean the same. They are not taken, since two ids can differ in case alone."""
        return [
            f"{key.strip()}={normalize('NFC', value.strip())}"
            for key, value in (_pairs(run) if self.selector == "context" else ())
            if value.strip().casefold() in self._caseless
            and (key.strip().casefold() == self.key.casefold() or _is_telling(value, vocabulary().all))
        ]

    def takes_rejected(self, agent: str, text: str) -> bool:
        if self.selector == "agent":
            return agent == self.agent
        is_vague = self.selector == "context" and len(self.value) <= _FEWEST_BYTES and self.key not in text
        return self.agent in (None, agent or self.agent) and not is_vague and self.is_in(text)

    def candidates(self, batch: Batch) -> Iterable[AnyEvent]:
        """The batch's events, less the segments that lack the longest word of each spelling."""
        words = [max(_PLAIN_WORD.findall(it), key=len, default="").lower().encode() for it in self.spellings]
        if not (words and isinstance(batch.events, EncodedEvents)):
            return batch.events
        return EncodedEvents([it for it in batch.events.segments if any(map(it.text.lower().__contains__, words))])

    def is_in(self, text: str) -> bool:
        return bool(self.spellings and (self._mention.search(text) or self._mention.search(unescaped(text))))

    def is_in_bytes(self, data: bytes) -> bool:
        """In MessagePack, where a word may touch any byte."""
        values, text = [it for it in self._caseless if len(it.encode()) > _FEWEST_BYTES], data.decode(errors="replace")
        return bool(values) and any(it in form for form in map(str.casefold, {text, unescaped(text)}) for it in values)

    @cached_property
    def _caseless(self) -> set[str]:
        return set(map(str.casefold, self.spellings))

    @cached_property
    def _mention(self) -> re.Pattern[str]:
        escaped = self.spellings | {json.dumps(it)[1:-1] for it in self.spellings}
        # In JSON a word may follow an escape such as \n.
        start = r"(?:(?<![^\W_])|(?<=\\[nrt]))"
        return re.compile(rf"{start}(?:{'|'.join(map(re.escape, escaped))})(?![^\W_])", re.IGNORECASE)


@dataclass
class AgentPlan:
    run_ids: set[str] = field(default_factory=set)
    # To replace wherever they stand, in lower case.
    phrases: set[str] = field(default_factory=set)
    # Those of them that are the selected value. They go even where other runs' errors quote them.
    value_phrases: set[str] = field(default_factory=set)

    @property
    def lengths(self) -> list[int]:
        return sorted({len(WORD.findall(it)) for it in self.phrases if not it.startswith(whole_text(""))})


class Plan:
    """What an erasure would remove from the log before `end`. Making one changes nothing."""

    def __init__(self, log: Log, selection: Selection, end: Positions) -> None:
        self.selection = selection
        self.agents: defaultdict[str, AgentPlan] = defaultdict(AgentPlan)
        self.trace_ids: set[str] = set()
        # By agent: how many rejected events, and the keys by which they and the runs are known if sent again.
        self.rejected: defaultdict[str, int] = defaultdict(int)
        self.keys: defaultdict[str, set[int]] = defaultdict(set)
        # The agents that keep the value, because something that stays is named so.
        self.keeping_value: set[str] = set()
        # How many of the runs that stay have each pair that may mean the same.
        self.similar: Counter[str] = Counter()
        self._log, self._end = log, end
        self._first_words: dict[str, set[str]] = {}
        self._lengths: dict[str, list[int]] = {}
        self._find_runs()
        self._find_mentions()
        for agent, plan in self.agents.items():
            plan.value_phrases = self._value_phrases(agent)
            plan.phrases |= plan.value_phrases
            self._first_words[agent] = {word for it in plan.phrases for word in WORD.findall(it)[:1]}
            self._lengths[agent] = plan.lengths
        if self.agents:
            self._spare_what_others_said()
        for agent in self.keeping_value:
            plan = self.agents[agent]
            # It has nothing to lose, so it is not sealed.
            if not plan.run_ids and whole_text(selection.value.casefold()) not in plan.phrases:
                del self.agents[agent]

    def _stored(
        self, covers: Callable[[str], bool], narrowed: Callable[[Batch], Iterable[AnyEvent]]
    ) -> Iterator[AnyEvent]:
        """These agents' events, in checkpoints and in the log. `narrowed` may leave out some without decoding them."""
        for part in self._log.read_sealed():
            is_events = part.kind in ("run_rows", "rejection_rows") or (part.kind == "event_rows" and part.agent)
            if is_events and covers(part.agent):
                yield from (_event_of(part.kind, row) for row in rows_in(part))
        for batch in self._log.read({}, self._end):
            yield from (event for event in narrowed(batch) if covers(event.agent))

    def _find_runs(self) -> None:
        selection, said = self.selection, defaultdict[str, set[str]](set)
        named = defaultdict[str, set[str]](set)
        for event in self._stored(
            lambda agent: selection.agent in (None, agent or selection.agent), selection.candidates
        ):
            if isinstance(event, Rejection):
                if event.raw and selection.takes_rejected(event.agent, f"{event.raw}\n{event.cause}\n{event.origin}"):
                    self.rejected[event.agent] += 1
                    self.keys[event.agent].update(event_keys([event] if event.event_id else []))
            elif not isinstance(event, Run):
                if any(map(selection.is_in, _strings(event.to_fields()))):
                    self.agents.setdefault(event.agent, AgentPlan())
            elif selection.takes(event):
                self.agents[event.agent].run_ids.add(event.run_id)
                self.keys[event.agent].update(event_keys([event]))
                self.trace_ids.update(filter(None, [event.trace_id]))
                said[event.agent].update(_errors(event))
                named[event.agent].update(_own_names(event))
                said[event.agent].update(f"{key}={value}" for key, value in _pairs(event))
            else:
                self.similar.update(selection.similar_in(event))
                if event.agent not in self.agents and any(map(selection.is_in, _errors(event))):
                    self.agents[event.agent] = AgentPlan()
        for agent, plan in self.agents.items():
            texts = said[agent] | named[agent]
            words = {it for text in texts for pattern in (WORD, _LETTERS) for it in pattern.findall(text.casefold())}
            phrases = words | {_phrase_of(text) for text in texts if len(WORD.findall(text)) <= _LONGEST_PHRASE}
            plan.phrases = {it for it in phrases if _is_telling(it, vocabulary().all)}
            plan.phrases |= {whole_text(it.casefold()) for it in texts if _is_telling(it, vocabulary().all)}

    def _find_mentions(self) -> None:
        """Decisions and states outlive the runs that retention has taken."""
        selection, log = self.selection, self._log
        for decisions, _ in log.read_decisions({}, selection.agent) if selection.spellings else ():
            for decision in decisions:
                if decision.agent not in self.agents and any(map(selection.is_in, _strings(vars(decision)))):
                    self.agents[decision.agent] = AgentPlan()
        for agent, state in states_in(log.read_sealed(STATE), checkpoints_in(log.read_sealed(CHECKPOINT))):
            if selection.agent in (None, agent) and selection.is_in_bytes(state):
                self.agents.setdefault(agent, AgentPlan())

    def _value_phrases(self, agent: str) -> set[str]:
        phrases = set()
        for value in map(str.casefold, self.selection.spellings):
            if (words := WORD.findall(value)) and vocabulary().of_names.issuperset(words):
                self.keeping_value.add(agent)
            else:
                phrases.add(whole_text(value))
                phrases.update(filter(lambda it: _is_telling(it, frozenset()), [_phrase_of(value)]))
        return phrases

    def _spare_what_others_said(self) -> None:
        seen: set[tuple[str, str, bool]] = set()
        is_affected = self.agents.__contains__
        for event in self._stored(is_affected, lambda batch: only_agents(batch, is_affected).events):
            if isinstance(event, Rejection):
                continue
            plan = self.agents[event.agent]
            names, errors = _steering_names(event), []
            if isinstance(event, Run) and event.run_id not in plan.run_ids:
                names += [event.run_id, *_own_names(event), *(f"{k}={v}" for k, v in _pairs(event))]
                errors = _errors(event)
            for texts, is_name in ((names, True), (errors, False)):
                for text in texts:
                    if (event.agent, text, is_name) not in seen:
                        seen.add((event.agent, text, is_name))
                        for spelling in {text, unescaped(text)}:
                            self._spare(event.agent, spelling.casefold(), is_name)
            if len(seen) > 100_000:
                seen.clear()

    def _spare(self, agent: str, text: str, is_name: bool) -> None:
        plan, found = self.agents[agent], {whole_text(text), *_LETTERS.findall(text)}
        if not self._first_words[agent].isdisjoint(WORD.findall(text)):
            found.update(text[start:end] for length in self._lengths[agent] for start, end in phrases_in(text, length))
        if is_name and (kept := plan.value_phrases & found) and self.selection.is_in(text):
            self.keeping_value.add(agent)
            plan.value_phrases -= kept
        plan.phrases -= found - plan.value_phrases


def _phrase_of(text: str) -> str:
    """From its first word to its last, in lower case."""
    words = list(WORD.finditer(text := text.casefold()))
    return text[words[0].start() : words[-1].end()] if words else ""


def _is_telling(phrase: str, common: frozenset[str]) -> bool:
    words = WORD.findall(phrase.casefold())
    fewest = _FEWEST_DIGITS if all(word[0].isdigit() for word in words) else _FEWEST_BYTES
    return len(phrase.encode()) >= fewest and not common.issuperset(words)


def _pairs(run: Run) -> Iterable[tuple[str, str]]:
    return run.context.items() if run.context else ()


def _sticky_keys(run: Run) -> list[str]:
    return [key for key in (run.sticky_key, *(it.sticky_key for it in run.other_slots or ())) if key]


def _errors(run: Run) -> list[str]:
    return [error for error in (run.error, *(step.error for step in run.failed_steps or ())) if error]


def _own_names(run: Run) -> list[str]:
    keys = _sticky_keys(run)
    names = (run.task, run.trace_id, *keys, *map(hashed_key, keys), *(run.context or {}).values())
    return [name for name in names if name]


def _steering_names(event: AnyEvent) -> list[str]:
    """What no erasure takes, since strategies and counts rest on it."""
    if isinstance(event, Event):
        fields = event.to_fields() | {"note": None}
        return list(_strings(fields if event.type in _STEERING_EVENTS else [fields.get(it) for it in _STEERING_FIELDS]))
    names = [event.agent, event.strategy, event.slot, event.experiment, event.revision, event.source]
    names += [*(event.context or ()), *(event.scores or ()), *(step.tool for step in event.failed_steps or ())]
    names += [name for it in event.other_slots or () for name in (it.slot, it.strategy, it.experiment)]
    return [name for name in names if name]


def _strings(value: Any) -> Iterable[str]:
    if isinstance(value, dict | list):
        return (
            text
            for item in ([*value, *value.values()] if isinstance(value, dict) else value)
            for text in _strings(item)
        )
    return [value] if isinstance(value, str) else []


def _event_of(table: str, row: Row) -> AnyEvent:
    if table == "run_rows":
        return msgspec.convert(
            {name: row[name] for name in Run.__struct_fields__ if row.get(name) not in (None, {}, [])}, Run
        )
    if table == "rejection_rows":
        return Rejection.model_construct(
            **{name: row[name] for name in ("agent", "event_id", "origin", "cause", "raw")}
        )
    with as_logged():
        return parse_json(row["body"].encode())
