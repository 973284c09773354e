"""The guarantee, measured through the fold on seeded streams."""

import numpy as np
import pytest

from tests.support import peers, scenarios
from tests.support.trials import AUTO_APPLY, Trial, started

# With a true rate of 10%, more than 14 of 80 streams has a chance of about 1%.
STREAMS, ALLOWED = 80, 14


def columns(trial):
    runs = [event for event in trial.events if "success" in event]
    return np.array([run["strategy"] == "b" for run in runs]), np.array([float(run["success"]) for run in runs])


def count(kind, trials):
    return sum(bool(trial.decided(kind)) for trial in trials)


def test_equal_strategies_rarely_win_where_a_peeked_z_test_often_does():
    trials = [Trial(started(), seed=seed).run(1500, {"a": 0.6, "b": 0.6}) for seed in range(STREAMS)]
    assert 0 < count("experiment_won", trials) <= ALLOWED
    assert sum(peers.peeked_z_test(*columns(trial)).any() for trial in trials) > 2 * ALLOWED
    assert count("experiment_held", trials) == 0
    histories = [trial.reports("experiment_history").values() for trial in trials]
    missed = [any(not p["arms"][1]["gain_low"] < 0 < p["arms"][1]["gain_high"] for p in points) for points in histories]
    assert sum(missed) <= ALLOWED


def test_drift_with_a_shifting_split_makes_no_winner():
    def trial(seed):
        early, late = {"a": 0.85, "b": 0.15}, {"a": 0.15, "b": 0.85}
        stream = Trial(started(), seed=seed).run(400, {"a": 0.4, "b": 0.4}, share=early, weights=early)
        return stream.run(400, {"a": 0.8, "b": 0.8}, share=late, weights=late)

    trials = [trial(seed) for seed in range(40)]
    assert count("experiment_won", trials) <= 8
    assert all(peers.growthbook(*columns(trial)).any() for trial in trials)


def test_several_equal_challengers_share_one_error_budget():
    rates = dict.fromkeys("abcdef", 0.6)
    trials = [Trial(started(*rates), seed=seed).run(1500, rates) for seed in range(40)]
    assert count("experiment_won", trials) <= 8


def test_repeating_tasks_need_far_fewer_runs_than_the_peers():
    trials = [Trial(started(), seed=seed).run(2000, {"a": 0.6, "b": 0.69}) for seed in range(30)]
    ours = np.mean([next((it.evidence["runs"] for it in trial.decided("experiment_won")), 2000) for trial in trials])
    for peer in peers.growthbook, peers.tensorzero:
        crossings = [peer(*columns(trial)) for trial in trials]
        assert np.mean([crossed.argmax() if crossed.any() else 2000 for crossed in crossings]) > 1.3 * ours


def test_a_key_with_many_runs_is_one_piece_of_evidence():
    """Twenty users who each always succeed or always fail: counted by run, one strategy often seems far better."""

    def trial(seed, sticky):
        stream = Trial(started(sticky=sticky), seed=seed)
        users = [(f"u{user}", "ab"[user % 2], stream.rng.random() < 0.5) for user in range(20)]
        return stream.feed(
            [
                {"experiment": "e", "strategy": strategy, "success": success, "sticky_key": user if sticky else None}
                for user, strategy, success in stream.rng.choices(users, k=500)
            ]
        )

    assert count("experiment_won", [trial(seed, sticky=False) for seed in range(30)]) >= 8
    assert count("experiment_won", [trial(seed, sticky=True) for seed in range(30)]) == 0


def test_a_challenger_that_only_gets_easier_tasks_is_rarely_applied():
    def share(ease):
        return {"a": 0.25, "b": 0.75} if ease > 0 else {"a": 0.75, "b": 0.25}

    trials = [
        Trial(AUTO_APPLY, started(), seed=seed).run(800, {"a": 0.84, "b": 0.84}, share=share) for seed in range(40)
    ]
    assert count("strategy_applied", trials) <= 4
    assert sum(trial.row()["hold"] == "task_mix" for trial in trials) >= 25


@pytest.mark.parametrize("case", scenarios.FALSE_WINS)
def test_a_challenger_that_does_not_deserve_it_rarely_wins(case):
    # With a true rate of 10%, more than 6 of 25 has a chance of 1%.
    assert sum(bool(case(seed)) for seed in range(25)) <= 6
