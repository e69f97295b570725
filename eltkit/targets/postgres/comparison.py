"""Comparing a table with the engine's rows."""

from eltkit.targets.relational.comparison import compare_table as compare

__all__ = ["compare"]
