"""Translating a DuckDB query for a target, exactly or not at all."""
