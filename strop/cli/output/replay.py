"""What a replay found, in the terminal."""

import json
from collections.abc import Callable, Iterable
from itertools import groupby
from typing import TYPE_CHECKING, Any

import typer

from strop.cli.terminal import print_json, say, warn
from strop.formats import counted, one_line
from strop_schemas.audit import Change, Point, PolicyEffect, State, Verification, entries

if TYPE_CHECKING:
    from strop.app.audit import Replayed

_LINES_SHOWN = 10


def print_replayed(answer: "Replayed[Any]", print_items: Callable[[list[Any]], None], as_json: bool) -> None:
    """An answer from part of a history must not pass for one from all of it."""
    print_json(answer.model_dump(mode="json")["items"]) if as_json else print_items(answer.items)
    if answer.damage:
        warn(f"This rests on a damaged history: {answer.damage}")
        raise typer.Exit(1)


def print_verdict(verdict: Verification) -> None:
    if verdict.findings:
        first, *others = verdict.findings
        say(f"NOT VERIFIED: {first.text}")
        for finding in others[:_LINES_SHOWN]:
            say(f"  also: {finding.text}")
        if len(others) > _LINES_SHOWN:
            say(f"  and more; {counted(verdict.agents_in_doubt, 'agent')} in doubt in all")
        return
    decisions, events = counted(verdict.decisions, "decision"), counted(verdict.events, "event")
    say(f"Verified: the record of {decisions} follows from {events}{' and the checkpoints' * bool(verdict.sealed)}.")
    if verdict.sealed:
        derived = verdict.decisions - verdict.sealed - verdict.under_older_rules
        say(f"{derived:,} were derived again, and {verdict.sealed:,} were checked by a checkpoint's seal.")
    if verdict.under_older_rules:
        say(f"Older rules made {verdict.under_older_rules:,} of them, which were checked by their hashes alone.")
    if verdict.not_made_yet:
        say(f"Events that are not learned yet will lead to {verdict.not_made_yet:,} more.")
    if verdict.tables_checked:
        say("The tables hold all of it.")


def print_states(states: Iterable[State]) -> None:
    from strop_schemas.policy import DEFAULT_POLICY

    state, defaults = None, DEFAULT_POLICY.model_dump(mode="json")
    for state in states:
        last = f", last run {one_line(state.last_run_id)}" if state.last_run_id else ""
        say(f"{one_line(state.agent)}: {counted(state.events, 'event')}, {counted(state.decisions, 'decision')}{last}")
        changed = {name: value for name, value in state.standing["policy"].items() if value != defaults[name]}
        for topic, content in (state.standing | {"policy": changed}).items():
            items = [
                one_line(name) if value is True and topic != "policy" else f"{one_line(name)} = {_in_words(value)}"
                for name, value in entries(content).items()
            ]
            more = f"; and {len(items) - _LINES_SHOWN:,} more" if len(items) > _LINES_SHOWN else ""
            if items:
                say(f"  {topic}: {'; '.join(items[:_LINES_SHOWN])}{more}")
    if state is None:
        say("No agent had any event by then.")


def print_effects(agents: Iterable[PolicyEffect]) -> None:
    unchanged = 0
    for effect in agents:
        if effect.sealed_events:
            say(f"{one_line(effect.agent)}: its first {effect.sealed_events:,} events are sealed, and were not tried.")
        if not effect.differences and not effect.parts_at:
            unchanged += 1
            continue
        say(f"{one_line(effect.agent)}: {effect.same:,} decided the same, {len(effect.differences):,} not")
        for it in effect.differences[:_LINES_SHOWN]:
            if point := it.replayed or it.recorded:
                was = f" (recorded at {_at(it.recorded)})" if it.recorded and it.replayed else ""
                say(f"  {'?' if it.is_speculative else ' '} {it.change} at {_at(point)}{was}: {_what(point)}")
        if len(effect.differences) > _LINES_SHOWN:
            say(f"    and {len(effect.differences) - _LINES_SHOWN:,} more: see --json")
        if parting := effect.parts_at:
            say(
                f"  The log speaks for this policy up to {_at(parting)}. There {parting.kind} sets the two apart, so "
                "the agent would have run differently, and what follows (?) rests on runs that it would not have made."
            )
        else:
            say("  The agent would have been steered the same way, so the whole log speaks for this policy.")
    if unchanged:
        say(f"No decision would differ for {counted(unchanged, 'agent')}.")


def print_changes(changes: list[Change]) -> None:
    for agent, own in groupby(changes, key=lambda change: change.agent):
        say(one_line(agent))
        for change in own:
            say(f"  {_change_in_words(change)}")
    if not changes:
        say("Nothing changed.")


def _change_in_words(change: Change) -> str:
    entry = f"{change.topic}: {one_line(change.name)}"
    if change.before is not None and change.after is not None:
        return f"~ {entry}: {_in_words(change.before)} -> {_in_words(change.after)}"
    sign, value = ("+", change.after) if change.before is None else ("-", change.before)
    return f"{sign} {entry}" + ("" if value is True else f" = {_in_words(value)}")


def _in_words(value: Any) -> str:
    """An entry of what stands, on one line."""
    if isinstance(value, dict):
        filled = {name: it for name, it in value.items() if it not in (None, {}, [])}
        if len(filled) == 1 and isinstance(only := next(iter(filled.values())), str):
            return one_line(only)
        return ", ".join(f"{name} {_in_words(it)}" for name, it in filled.items())
    return one_line(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _at(point: Point) -> str:
    return f"event {point.place:,}" + (f", run {one_line(point.run_id, 40)}" if point.run_id else "")


def _what(point: Point) -> str:
    return f"{point.kind}: {one_line(point.summary, 160)}"
