"""Temporary: the old names."""

from strop_processors.adoption import RULES_CHANGED, CannotAdopt, seal
from strop_processors.adoption import Adoption as Succession

__all__ = ["RULES_CHANGED", "CannotAdopt", "Succession", "seal"]
