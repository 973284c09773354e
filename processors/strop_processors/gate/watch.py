"""The guards on one applied strategy."""

from strop_processors.experiments.learner import Experiments
from strop_processors.gate.docket import Proposal
from strop_processors.gate.guard import Guard


class Watch:
    """Success is always watched, and scores too if the experiment judged by them."""

    __slots__ = ("scores", "strategy", "subject", "successes")

    def __init__(self, proposal: Proposal, experiments: Experiments) -> None:
        self.strategy, self.subject = proposal.strategy, proposal.subject
        experiment = experiments.experiments.get(proposal.experiment)
        residuals = [
            unit.outcomes / unit.judged - unit.expected
            for unit in (experiment.sample.units.values() if experiment else ())
            if unit.judged and unit.draw.arm.name == proposal.strategy
        ]
        experiments.catch_up()
        expectations = experiments.expectations
        by_score = experiment is not None and experiment.sample.by_score
        self.successes = Guard(expectations.successes, [] if by_score else residuals)
        self.scores = Guard(expectations.scores, residuals) if by_score else None

    def footprint(self) -> int:
        return sum(30_000 + 260 * len(guard.model.tasks) for guard in (self.successes, self.scores) if guard)
