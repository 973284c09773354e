"""Seeded streams for the guarantee. The tests run a few of each, and the benchmark many."""

from tests.support.trials import AUTO_APPLY, Loop, Trial, started

LOW_FLOOR = {"type": "policy_set", "min_success": 0.5}
USUAL = {"a": 0.7, "b": 0.92}


def ramp_during_a_rise(seed):
    """A ramp of 5%, 25% and 50%, while both strategies rise from 50% to 90%."""
    loop = Loop(started(ramp=[0.05, 0.25, 0.5]), {"type": "policy_set", "ramp_margin": 0.2}, seed=seed)
    for rate in 0.5, 0.7, 0.9:
        loop.follow(700, {"a": rate, "b": rate}, batch=100)
    return loop.decided("experiment_won")


def sticky_ramp(seed):
    """Shares raised twice over 600 sticky keys, each of which always succeeds or always fails."""
    loop, outcomes = Loop(started(weights={"a": 9, "b": 1}, sticky=True), seed=seed), {}

    def success(run):
        return outcomes.setdefault(run["sticky_key"], loop.rng.random() < 0.7)

    for share in 1, 4, 9:
        loop.send({"type": "experiment_set", "experiment": "e", "weights": {"a": 9, "b": share}})
        loop.follow(600, USUAL, batch=600, key=lambda: loop.rng.randrange(600), success=success)
    return loop.decided("experiment_won")


def sampled_scores(seed):
    """Equal mean scores, a baseline that crashes in 30% of runs, and a fifth of the successes scored later."""
    trial = Trial(started(outcome="score"), seed=seed)
    runs = trial.make(2000, USUAL, success=lambda run: run["strategy"] == "b" or trial.rng.random() < 0.7)
    scores = [
        {"type": "run_scored", "run_id": run["run_id"], "score": 0.8 if run["strategy"] == "a" else 0.56}
        for run in runs
        if run["success"] and trial.rng.random() < 0.2
    ]
    return trial.feed(runs + scores).decided("experiment_won")


def retrial_of_an_equal(seed):
    """The retrial, after an outage, of a strategy that is no longer any better."""
    loop = Loop(AUTO_APPLY, LOW_FLOOR, started(), seed=seed).follow(300, {"a": 0.5, "b": 0.95}, batch=150)
    loop.follow(100, {"a": 0.05, "b": 0.05}, batch=100).follow(1600, {"a": 0.8, "b": 0.8}, batch=200)
    assert loop.decided("strategy_rolled_back")
    return loop.decided("experiment_won")[1:]


def cheaper_but_worse(seed):
    """The goal cost: ten times cheaper, and exactly the margin worse."""
    trial = Trial(started(goal="cost"), seed=seed)
    trial.run(2000, {"a": 0.95, "b": 0.93}, cost_usd=lambda run: 1 if run["strategy"] == "a" else 0.1)
    return trial.decided("experiment_won")


def no_real_saving(seed):
    """The goal cost: better, with the same mean cost, which is skewed."""
    loop = Loop(started(goal="cost"), seed=seed)
    return loop.run(1500, USUAL, cost_usd=loop.priced(spread=1.0, a=1, b=1)).decided("experiment_won")


FALSE_WINS = ramp_during_a_rise, sticky_ramp, sampled_scores, retrial_of_an_equal, cheaper_but_worse, no_real_saving

# Stretches of runs, each with the strategies' success rates.
CHANGES = {
    "nothing changes": [(3000, USUAL)],
    "an outage of 150 runs": [(150, {"a": 0.21, "b": 0.28}), (2850, USUAL)],
    "an outage of 150 runs, of the winner alone": [(150, {"a": 0.7, "b": 0.01}), (2850, USUAL)],
    "both fall by 20 points for good": [(3000, {"a": 0.5, "b": 0.72})],
    "the winner falls to 45% for good": [(3000, {"a": 0.7, "b": 0.45})],
}


def after_a_change(seed, stretches):
    loop = Loop(AUTO_APPLY, LOW_FLOOR, started(), seed=seed).follow(1500, USUAL, batch=250)
    for count, rates in stretches:
        loop.follow(count, rates)
    return loop
