"""`strop replay`."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from strop.auditing import MOMENTS, ExportFile, auditing, in_words, print_json_list, stop_if_damaged
from strop.commands import AgentFilter, AsJson
from strop.commands.policy import read_policy
from strop.formats import counted, one_line
from strop.terminal import print_json, say

if TYPE_CHECKING:
    from strop_streams.audit.history import Finding
    from strop_streams.audit.locate import Suspect
    from strop_streams.audit.replay import Audit
    from strop_streams.audit.states import State
    from strop_streams.audit.verify import Verdict
    from strop_streams.audit.what_if import Outcomes, Point

app = typer.Typer()

_LINES_SHOWN = 10


@app.command()
def replay(
    export: ExportFile = None,
    check: Annotated[bool, typer.Option("--verify", help="Compare with the recorded decisions.")] = False,
    policy: Annotated[Path | None, typer.Option(help="Show what this TOML policy would have decided.")] = None,
    until: Annotated[str, typer.Option(metavar="MOMENT", help=f"Stop at one of: {MOMENTS}.")] = "now",
    agent: AgentFilter = None,
    as_json: AsJson = False,
) -> None:
    """Fold the log again, changing nothing. Without --verify or --policy, show what is in force at its end."""
    from strop_streams.audit.moments import parse_moment
    from strop_streams.audit.states import states
    from strop_streams.audit.verify import verify
    from strop_streams.audit.what_if import what_if

    if check and policy:
        raise typer.BadParameter("give either --verify or --policy")
    settings = read_policy(policy) if policy else None
    with auditing(export) as audit:
        moment, agents = parse_moment(until, audit.history), [agent] if agent else []
        moment = moment.for_agent(agent) if agent else moment
        if check:
            verdict, suspects = verify(audit, moment, agents)
            if suspects and not export and (exact := _narrowed(audit, suspects[0])):
                verdict.findings.insert(len(audit.history.damage), exact)
        else:
            if settings is not None:
                (print_json_list if as_json else _print_outcomes)(what_if(audit, settings, moment, agents))
            else:
                (print_json_list if as_json else _print_states)(states(audit, moment, agents))
            stop_if_damaged(audit)
            return
    if as_json:
        print_json({"verified": not verdict.findings} | asdict(verdict))
    else:
        _print_verdict(verdict)
    if verdict.findings:
        raise typer.Exit(1)


def _narrowed(audit: "Audit", suspect: "Suspect") -> "Finding | None":
    from strop_streams.audit.narrow import narrow
    from strop_streams.settings import Settings

    return narrow(audit, suspect, Settings.from_environment())


def _print_verdict(verdict: "Verdict") -> None:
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


def _print_states(states: Iterable["State"]) -> None:
    from strop_schemas.policy import DEFAULT_POLICY
    from strop_streams.audit.states import entries

    state, defaults = None, DEFAULT_POLICY.model_dump(mode="json")
    for state in states:
        last = f", last run {one_line(state.last_run_id)}" if state.last_run_id else ""
        say(f"{one_line(state.agent)}: {counted(state.events, 'event')}, {counted(state.decisions, 'decision')}{last}")
        changed = {name: value for name, value in state.standing["policy"].items() if value != defaults[name]}
        for topic, content in (state.standing | {"policy": changed}).items():
            items = [
                one_line(name) if value is True and topic != "policy" else f"{one_line(name)} = {in_words(value)}"
                for name, value in entries(content).items()
            ]
            more = f"; and {len(items) - _LINES_SHOWN:,} more" if len(items) > _LINES_SHOWN else ""
            if items:
                say(f"  {topic}: {'; '.join(items[:_LINES_SHOWN])}{more}")
    if state is None:
        say("No agent had any event by then.")


def _print_outcomes(agents: Iterable["Outcomes"]) -> None:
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
