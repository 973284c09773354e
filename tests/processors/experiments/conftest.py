import pytest

from strop_processors import registry
from strop_processors.experiments.learner import Experiments
from strop_processors.patterns.learner import Patterns


@pytest.fixture(autouse=True)
def only_what_experiments_need(monkeypatch):
    monkeypatch.setattr(registry, "LEARNERS", (Patterns, Experiments))
