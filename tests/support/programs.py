"""Programs outside Python that some tests run."""

import os
import shutil

import pytest


def needs_program(name):
    """In CI a missing program fails the test, so that it cannot go unrun for ever."""
    return pytest.mark.skipif(not (shutil.which(name) or os.environ.get("CI")), reason=f"{name} is not installed")
