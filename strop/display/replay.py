"""What a replay found, in the terminal."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from strop.auditing import entry_in_words
from strop.cli.terminal import say
from strop.formats import counted, one_line

if TYPE_CHECKING:
    from strop_streams.audit.states import State
    from strop_streams.audit.verify import Verification
    from strop_streams.audit.what_if import Outcomes, Point

_LINES_SHOWN = 10


def print_verdict(verdict: "Verification") -> None:
    if verdict.findings:
        first, *others = verdict.findings
        say(f"NOT VERIFIED: {first.text}")
        for finding in others[:_LINES_SHOWN]:
            say(f"  also: {finding.text}")
        if len(others) > _LINES_SHOWN:
            say(f"  and more; {counted(verdict.agents_in_doubt, 'agent')} in doubt in all")
        return
    decisions, events = counted(verdict.decisions, "decision"), counted(verdict.events, "event")
    say(f"Verified: the record of {decisions} follows from {events}.")
    if verdict.under_older_rules:
        say(f"Older rules made {verdict.under_older_rules:,} of them, which were checked by their hashes alone.")
    if verdict.not_made_yet:
        say(f"Events that are not learned yet will lead to {verdict.not_made_yet:,} more.")


def print_states(states: Iterable["State"]) -> None:
    from strop_schemas.policy import DEFAULT_POLICY
    from strop_streams.audit.states import entries

    state, defaults = None, DEFAULT_POLICY.model_dump(mode="json")
    for state in states:
        last = f", last run {one_line(state.last_run_id)}" if state.last_run_id else ""
        say(f"{one_line(state.agent)}: {counted(state.events, 'event')}, {counted(state.decisions, 'decision')}{last}")
        changed = {name: value for name, value in state.standing["policy"].items() if value != defaults[name]}
        for topic, content in (state.standing | {"policy": changed}).items():
            items = [
                one_line(name) if value is True and topic != "policy" else f"{one_line(name)} = {entry_in_words(value)}"
                for name, value in entries(content).items()
            ]
            more = f"; and {len(items) - _LINES_SHOWN:,} more" if len(items) > _LINES_SHOWN else ""
            if items:
                say(f"  {topic}: {'; '.join(items[:_LINES_SHOWN])}{more}")
    if state is None:
        say("No agent had any event by then.")


def print_outcomes(agents: Iterable["Outcomes"]) -> None:
    unchanged = 0
    for outcomes in agents:
        if not outcomes.differences and not outcomes.parts_at:
            unchanged += 1
            continue
        say(f"{one_line(outcomes.agent)}: {outcomes.same:,} decided the same, {len(outcomes.differences):,} not")
        for it in outcomes.differences[:_LINES_SHOWN]:
            if point := it.replayed or it.recorded:
                was = f" (recorded at {_at(it.recorded)})" if it.recorded and it.replayed else ""
                say(f"  {'?' if it.is_speculative else ' '} {it.change} at {_at(point)}{was}: {_what(point)}")
        if len(outcomes.differences) > _LINES_SHOWN:
            say(f"    and {len(outcomes.differences) - _LINES_SHOWN:,} more: see --json")
        if parting := outcomes.parts_at:
            say(
                f"  The log speaks for this policy up to {_at(parting)}. There {parting.kind} sets the two apart, so "
                "the agent would have run differently, and what follows (?) rests on runs that it would not have made."
            )
        else:
            say("  The agent would have been steered the same way, so the whole log speaks for this policy.")
    if unchanged:
        say(f"No decision would differ for {counted(unchanged, 'agent')}.")


def _at(point: "Point") -> str:
    return f"event {point.place:,}" + (f", run {one_line(point.run_id, 40)}" if point.run_id else "")


def _what(point: "Point") -> str:
    return f"{point.kind}: {one_line(point.summary, 160)}"
