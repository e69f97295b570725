"""PostgreSQL, by Arrow and ADBC's binary COPY."""

from eltkit.targets.postgres.target import PostgresTarget

__all__ = ["PostgresTarget"]
