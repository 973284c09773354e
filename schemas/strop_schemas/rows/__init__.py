"""The rows that learners report. Each module of this package holds the rows of one topic."""

import pkgutil
from importlib import import_module

from strop_schemas.rows.base import ROW_TYPES, Row

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

__all__ = ["ROW_TYPES", "Row"]
