"""Works out a slot's recommendation. An answer that stands needs less evidence than a new one, so it seldom changes."""

from msgspec.structs import replace

from strop_processors.opportunities.survey import OVERALL, Context, Survey
from strop_schemas.recommendations import Advice, Choice

# In standard errors. An answer stands while it leads someone by the first, and trails nobody by the second.
_STILL_LEADS, _OVERTAKEN = 1.5, 1.0
# Clients are told a standing answer's gain again once it has moved by this much, and by this share of itself.
_MOVED_POINTS, _MOVED_SHARE = 0.02, 0.25


def advise(survey: Survey, standing: Advice) -> Advice:
    before = {(choice.context_key, choice.context_value): choice for choice in standing.choices}
    overall = _choose(survey, OVERALL, before.get(OVERALL), None)
    special = [
        choice
        for context in survey.rankings
        if context != OVERALL and (choice := _choose(survey, context, before.get(context), overall))
    ]
    special.sort(key=lambda choice: -choice.gain)
    return Advice(standing.slot, (*special, overall) if overall else tuple(special))


def as_it_stands(survey: Survey, choice: Choice) -> Choice:
    """With the gain that the ranking shows now. The first one was picked for being large, so it tends to shrink."""
    context = choice.context_key, choice.context_value
    if choice.baseline not in survey.gains(context, choice.strategy):
        return choice
    return replace(choice, gain=survey.rankings[context].shown_gain(choice.strategy, choice.baseline))


def answers(advice: Advice) -> list[tuple[str, str, str]]:
    return sorted((choice.context_key, choice.context_value, choice.strategy) for choice in advice.choices)


def _choose(survey: Survey, context: Context, standing: Choice | None, overall: Choice | None) -> Choice | None:
    """A context value needs an answer of its own only if that beats the overall one there."""
    rivals = [overall.strategy] if overall else survey.rankings[context].names
    if standing and survey.is_eligible(standing.strategy):
        margins = {name: it.gain / it.error for name, it in survey.gains(context, standing.strategy).items()}
        is_overtaken = any(margin < -_OVERTAKEN and survey.is_eligible(name) for name, margin in margins.items())
        led = [rival for rival in rivals if margins.get(rival, 0) > _STILL_LEADS]
        if led and not is_overtaken:
            now = as_it_stands(survey, standing if standing.baseline in led else replace(standing, baseline=led[0]))
            has_moved = abs(now.gain - standing.gain) > max(_MOVED_POINTS, _MOVED_SHARE * standing.gain)
            return now if has_moved or now.baseline != standing.baseline else standing
    lead = survey.lead(context, rivals)
    return Choice(*context, **lead._asdict()) if lead else None
