"""Opportunities: experiments that the ordinary traffic says are worth running, with the command that starts each."""

import re
from collections.abc import Container
from itertools import count

from strop_processors.opportunities.survey import OVERALL, Context, Lead, Survey
from strop_schemas.rows.opportunities import Opportunity
from strop_schemas.run import DEFAULT_SLOT
from strop_schemas.shell import command_line

NAME_START = "try-"


def nominate(survey: Survey, agent: str, slot: str, used_names: Container[str]) -> list[Opportunity]:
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
    return [_row(survey, slot, where, lead, _command(agent, slot, where, lead, used_names)) for where, lead in ordered]


def _row(survey: Survey, slot: str, context: Context, lead: Lead, command: str) -> Opportunity:
    by_task = survey.rankings[context].by_task
    summary = f"{lead.strategy} succeeds {100 * lead.gain:.1f} points more often than {lead.baseline}"
    summary += "" if context == OVERALL else f" where {context[0]} is {context[1]}"
    summary += "" if by_task else " (not adjusted for tasks)"
    return Opportunity(slot, *context, **lead._asdict(), by_task=by_task, summary=summary, command=command)


def _command(agent: str, slot: str, context: Context, lead: Lead, used_names: Container[str]) -> str:
    stem = NAME_START + (re.sub(r"[^\w.]+", "-", f"{lead.strategy} {context[1]}")[:40].strip("-") or "strategy")
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    arguments = [next(name for name in names if name not in used_names), lead.baseline, lead.strategy]
    options = ["--agent", agent] + ([] if slot == DEFAULT_SLOT else ["--slot", slot])
    options += [] if context == OVERALL else ["--where", "=".join(context)]
    looks_like_option = any(argument.startswith("-") for argument in arguments)
    words = [*options, "--", *arguments] if looks_like_option else [*arguments, *options]
    return command_line("strop", "experiment", "start", *words)
