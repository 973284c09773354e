"""Experiments and proposals in the terminal."""

from collections.abc import Sequence
from itertools import groupby

from strop.app.experiments import Arm, Experiment, ExperimentDetail, Guardrail, Route
from strop.app.proposals import Proposal
from strop.cli.terminal import print_table, say
from strop.formats import counted, dollars, duration, in_words, one_line, percent
from strop_schemas.guardrails import COST, DURATION, PATTERN


def print_experiments(experiments: Sequence[Experiment]) -> None:
    print_table(
        ("Agent", "Experiment", "Slot", "Status", "Runs", "Leader", "Confidence", "Serving", "Outlook"),
        (
            (
                *(it.agent, it.experiment, it.slot, _status(it), f"{it.runs:,}", it.leader, percent(it.confidence)),
                *(it.serving, one_line(it.summary or next(iter(it.blockers), ""))),
            )
            for it in experiments
        ),
    )


def print_experiment(experiment: ExperimentDetail) -> None:
    say(f"{experiment.experiment} of {experiment.agent} ({', '.join(_setup(experiment))})")
    say(_progress(experiment))
    say()
    if experiment.per:
        print_table(
            ("Strategy", "Runs", "Share"),
            ((it.strategy, f"{it.runs:,}", percent(it.runs / max(experiment.runs, 1))) for it in experiment.arms),
        )
    else:
        print_table(
            ("Strategy", "Status", "Runs", "Success", "Duration", "Cost", "Gain in points", "Confidence", "Runs to go"),
            map(_arm_cells, experiment.arms),
        )
    _print_ramp(experiment)
    _print_list(f"What blocks {'applying it' if experiment.status == 'won' else 'a decision'}:", experiment.blockers)
    if experiment.checks:
        say()
        print_table(
            (f"Check for {experiment.leader}", "Value", "Threshold", "Passes"),
            ((it.name, *map(_plain, (it.value, it.threshold, it.passed))) for it in experiment.checks),
        )
    if experiment.guardrails:
        say()
        print_table(
            ("Strategy", "Guardrail", "Mean", "Baseline", "Limit", "Verdict"),
            map(_guardrail_cells, experiment.guardrails),
        )
    if experiment.patterns:
        say()
        print_table(
            ("Strategy", "Effect", "Rate", "Baseline", "Pattern"),
            (
                (it.strategy, it.effect, percent(it.rate), percent(it.baseline_rate), one_line(it.template))
                for it in experiment.patterns
            ),
        )
    if experiment.trials:
        say()
        print_table(
            ("Trial", "Against", "Status", "Runs", "Gain in points", "Cost ratio", "Confidence"),
            (
                (
                    it.experiment,
                    it.baseline,
                    _status(it),
                    f"{it.runs:,}",
                    _gain(it),
                    _ratio(it.cost_ratio),
                    percent(it.confidence),
                )
                for it in experiment.trials
            ),
        )
    for _, routes in groupby(experiment.routes, lambda it: it.table_name):
        _print_routes(list(routes))
    slot = experiment.slot_state
    if experiment.applied and slot.saved_usd is not None:
        say(
            f"\nSaved so far: about {_money(slot.saved_usd)}, at {_money(slot.saved_per_1000_usd)} for each 1,000 runs."
        )
    for proposal in experiment.proposals:
        if proposal.status == "open":
            say(f"\nTo apply {proposal.strategy}: strop approve {proposal.proposal_id}")


def print_proposals(proposals: Sequence[Proposal]) -> None:
    print_table(
        ("Proposal", "Agent", "Experiment", "Change", "Gain in points", "Cost ratio", "Confidence", "Status", "Why"),
        (
            (
                *(it.proposal_id, it.agent, it.experiment, f"{it.baseline} -> {it.strategy}"),
                *(_gain(it), _ratio(it.cost_ratio), percent(it.confidence)),
                f"applied by {it.decision_id}" if it.status == "applied" else it.status,
                one_line("; ".join(it.blockers) or it.summary, 320),
            )
            for it in proposals
        ),
    )


def _status(experiment: Experiment) -> str:
    return "rolled back" if experiment.rolled_back else experiment.result or experiment.status


def _setup(experiment: Experiment) -> list[str]:
    setup = [f"slot {experiment.slot}"]
    setup.append(
        f"a strategy for each {' and '.join(experiment.per)}"
        if experiment.per
        else f"{experiment.allocation} allocation"
    )
    optional = (
        (experiment.goal != "score", f"goal {experiment.goal}"),
        (experiment.sticky, "sticky"),
        (experiment.outcome == "score", f"judged by {experiment.score_name or 'score'}"),
        (experiment.confined_to, f"where {experiment.confined_to}"),
        (experiment.parent, f"a table of {experiment.parent}"),
        (experiment.retrial_of, f"a retrial of {experiment.retrial_of}"),
    )
    return setup + [words for applies, words in optional if applies]


def _progress(experiment: Experiment) -> str:
    runs = counted(experiment.runs, "run")
    if experiment.sample != experiment.runs:
        waiting = ((experiment.settling, "settling"), (experiment.unscored, "not scored"))
        runs += (
            f" ({', '.join([f'a sample of {experiment.sample:,}', *(f'{n:,} {words}' for n, words in waiting if n)])})"
        )
    if experiment.result:
        since = f" {experiment.applied} has since been rolled back." * experiment.rolled_back
        return f"Ended after {runs}: {experiment.summary}.{since} The slot now serves {experiment.serving}."
    outlook = (
        f"; about {experiment.runs_needed:,} more are needed if they go on alike" if experiment.runs_needed else ""
    )
    state = f"Won by {experiment.leader}" if experiment.status == "won" else experiment.status.capitalize()
    return f"{state}, with {runs}{outlook}."


def _print_ramp(experiment: Experiment) -> None:
    ramp, stage = experiment.ramp, experiment.stage
    if stage is None or experiment.result:
        return
    say(f"\nRamp: stage {stage} of {len(ramp)}, with {100 * ramp[stage - 1]:g}% of runs for the challengers.")
    goal = f"Stage {stage + 1}, at {100 * ramp[stage]:g}%," if stage < len(ramp) else "Completing it"
    _print_list(f"{goal} needs:", experiment.stage_needs)


def _print_list(heading: str, items: Sequence[str]) -> None:
    if items:
        say(f"\n{heading}")
        for item in items:
            say(f"  - {item}")


def _print_routes(routes: Sequence[Route]) -> None:
    first = routes[0]
    say(f"\n{first.table_name}{', which serves now' * first.serving}, beside {first.baseline} in its trial:")
    print_table(
        ("Context", "Strategy", "Share", "Runs", "Success", "Baseline", "Cost", "Baseline", "Saves per 1,000"),
        (
            (
                *(one_line(it.context, 200), it.strategy, percent(it.share), f"{it.runs:,}"),
                *(percent(it.success_rate), percent(it.baseline_success_rate)),
                *(dollars(it.cost_usd), dollars(it.baseline_cost_usd), _money(it.saved_per_1000_usd)),
            )
            for it in routes
        ),
    )


def _arm_cells(arm: Arm) -> list[str | None]:
    success = None
    if arm.success_rate is not None:
        success = f"{percent(arm.success_rate)} ({100 * arm.success_low:.1f} to {100 * arm.success_high:.1f})"
    cost = dollars(arm.cost_usd) if arm.tokens is None or arm.cost_usd is not None else f"{arm.tokens:,.0f} tokens"
    runs_needed = None if arm.runs_needed is None else f"{arm.runs_needed:,}"
    figures = duration(arm.duration_ms), cost, _gain(arm), percent(arm.confidence), runs_needed
    return [arm.strategy, arm.status, f"{arm.runs:,}", success, *figures]


def _guardrail_cells(it: Guardrail) -> list[str]:
    show = percent if it.measure.startswith(PATTERN) else {COST: dollars, DURATION: duration}.get(it.measure, in_words)
    return [it.strategy, it.measure, show(it.value), show(it.baseline_value), it.bound, it.verdict]


def _gain(of: Arm | Experiment | Proposal) -> str | None:
    if of.gain is None or of.gain_low is None or of.gain_high is None:
        return None
    return f"{_points(of.gain)} ({_points(of.gain_low)} to {_points(of.gain_high)})"


def _points(share: float) -> str:
    """A small one keeps a digit, or an interval that excludes zero would seem not to."""
    return f"{100 * share:+.1f}" if abs(share) >= 0.0005 or abs(share) < 0.000005 else f"{100 * share:+.1g}"


def _ratio(ratio: float | None) -> str | None:
    return None if ratio is None else f"{ratio:,.2f}"


def _money(amount: float | None) -> str:
    return "$0" if amount == 0 else dollars(amount)


def _plain(value: float) -> str:
    return in_words(value) if isinstance(value, bool) else f"{value:,.3f}".rstrip("0").rstrip(".")
