"""A later Strop with a real change of rule: its experiments learn nothing from runs, so none is ever won.

`python -m tests.support.next_release ARGUMENTS` is its command.
"""

from strop.cli.main import main
from strop_processors import registry, versions
from strop_processors.experiments.learner import Experiments


def install(set_attribute, raise_version=True):
    set_attribute(Experiments, "learn", lambda self, runs: None)
    if raise_version:
        set_attribute(versions, "RULES_VERSION", version := versions.RULES_VERSION + 1)
        changed = {Experiments}
        for kind in registry.LEARNERS:
            if kind in changed or changed & set(kind.needs):
                changed.add(kind)
                set_attribute(kind, "restarts", {**kind.restarts, version: ()})


if __name__ == "__main__":
    install(setattr)
    main()
