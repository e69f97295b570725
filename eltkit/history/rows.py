"""A row that an audit or a test has found, as one line."""

from collections.abc import Mapping


def row_text(row: Mapping[str, str | None]) -> str:
    return ", ".join(f"{name}={'NULL' if value is None else value}" for name, value in row.items())
