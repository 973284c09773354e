"""Opportunities: experiments that the ordinary traffic says are worth running, with the command that starts each."""

import re
from collections.abc import Container
from itertools import count
from typing import Any

from strop_processors.opportunities.survey import OVERALL, Context, Lead, Survey
from strop_schemas.run import DEFAULT_SLOT
from strop_schemas.shell import command_line


def nominate(survey: Survey, agent: str, slot: str, used_names: Container[str]) -> list[dict[str, Any]]:
    """The overall opportunity first, and then each context value that has a different one, by gain."""
    if len(survey.traffic.arms) < 2:
        return []
    baselines = [survey.current] if survey.current in survey.traffic.arms else survey.in_use()
    leads = {context: lead for context in survey.rankings if (lead := survey.lead(context, map(str, baselines)))}
    overall = leads.pop(OVERALL, None)
    if overall:
        # Something must be better there than what is better everywhere.
        leads = {context: lead for context in leads if (lead := survey.lead(context, [overall.strategy]))}
    ordered = ([(OVERALL, overall)] if overall else []) + sorted(leads.items(), key=lambda it: -it[1].gain)
    return [_row(survey, context, lead, _command(agent, slot, lead, used_names), slot) for context, lead in ordered]


def _row(survey: Survey, context: Context, lead: Lead, command: str, slot: str) -> dict[str, Any]:
    by_task = survey.rankings[context].by_task
    summary = f"{lead.strategy} succeeds {100 * lead.gain:.0f} points more often than {lead.baseline}"
    summary += "" if context == OVERALL else f" where {context[0]} is {context[1]}"
    summary += "" if by_task else " (not adjusted for tasks)"
    return lead._asdict() | {
        "slot": slot,
        "context_key": context[0],
        "context_value": context[1],
        "by_task": by_task,
        "summary": summary,
        "command": command,
    }


def _command(agent: str, slot: str, lead: Lead, used_names: Container[str]) -> str:
    stem = "try-" + (re.sub(r"[^\w.]+", "-", lead.strategy)[:40].strip("-") or "strategy")
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    arguments = [next(name for name in names if name not in used_names), lead.baseline, lead.strategy]
    options = ["--agent", agent] + ([] if slot == DEFAULT_SLOT else ["--slot", slot])
    looks_like_option = any(argument.startswith("-") for argument in arguments)
    words = [*options, "--", *arguments] if looks_like_option else [*arguments, *options]
    return command_line("strop", "experiment", "start", *words)
