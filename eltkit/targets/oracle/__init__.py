"""Oracle 19c and later, by python-oracledb in thin mode."""

from eltkit.targets.oracle.target import OracleTarget

__all__ = ["OracleTarget"]
