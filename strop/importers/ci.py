"""Temporary, until the client and the tests import `strop_schemas.ci`."""

from strop.importers.options import ReadOptions
from strop_schemas.ci import CI_VARIABLES

__all__ = ["CI_VARIABLES", "with_ci_defaults"]

with_ci_defaults = ReadOptions.with_ci_defaults
