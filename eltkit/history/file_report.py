"""Errors and rows as plain text, for the terminal, for alerts and for the report beside a file."""

from collections.abc import Mapping

from eltkit.errors import plural
from eltkit.results import FileResult

_WIDEST_VALUE = 40


def printable(text: str) -> str:
    """A supplier's text with its control characters spelt out, so that it can't forge lines or drive a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def describe_errors(result: FileResult, most: int | None = None) -> str:
    errors = result.errors[:most]
    tally = plural(result.error_count, "error") + (f" in {plural(result.rows, 'row')}" if result.rows else "")
    if result.status == "failed" and not result.error_count:
        lines = [f"{result.file} was not loaded into {result.feed}."]
    elif result.status == "failed":
        lines = [f"{result.file} failed: {tally}. Nothing was loaded."]
    else:
        lines = [f"{result.file}: {tally}. {plural(result.rejected, 'row')} set aside, within max_errors."]
    table = [
        (str(error.line), error.field or "", _cut(error.value or "", most), error.message)
        for error in errors
        if error.value is not None or error.field
    ]
    lines += [f"  {f'line {e.line}: ' if e.line else ''}{e.message}" for e in errors if e.value is None and not e.field]
    if table:
        table = [("line", "field", "value", "problem"), *table]
        line, field, value = (min(max(len(row[at]) for row in table), _WIDEST_VALUE) for at in range(3))
        lines += [f"  {row[0]:>{line}}  {row[1]:{field}}  {row[2]:{value}}  {row[3]}" for row in table]
    if hidden := result.error_count - len(errors):
        lines.append(f"  ... and {hidden:,} more")
    if result.next_step:
        lines.append(result.next_step)
    return "\n".join(map(printable, lines))


def _cut(value: str, most: int | None) -> str:
    value = printable(value)
    return f"{value[: _WIDEST_VALUE - 3]}..." if most and len(value) > _WIDEST_VALUE else value


def row_text(row: Mapping[str, str | None]) -> str:
    return ", ".join(f"{name}={'NULL' if value is None else value}" for name, value in row.items())
