"""A later Strop with a real change of rule: it trusts an experiment's evidence far less, so wins come later.

`python -m tests.support.next_release ARGUMENTS` is its command.
"""

from strop.cli.main import main
from strop_processors import versions
from strop_processors.experiments.experiment import Experiment

_win_evidence = Experiment.win_evidence


def install(set_attribute, discount=10, raise_version=True):
    set_attribute(Experiment, "win_evidence", lambda self, arm: _win_evidence(self, arm) / discount)
    set_attribute(Experiment, "wins", lambda self, arm: self.win_evidence(arm) > self.needed)
    if raise_version:
        set_attribute(versions, "RULES_VERSION", versions.RULES_VERSION + 1)


if __name__ == "__main__":
    install(setattr)
    main()
