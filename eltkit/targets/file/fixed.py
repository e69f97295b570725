"""Fixed width, in characters. Numbers are set to the right, all else to the left, and NULL is blank."""

from eltkit.sql.types import INTEGERS, TEXT, TIMESTAMPTZ, decimal_digits, family
from eltkit.targets.base import TableRefusedError
from eltkit.targets.file.export import Export, as_text, is_free_text
from eltkit.targets.fitting import ColumnLimits

_ONE_LINE = ("NOT contains({0}, chr(10))", "NOT contains({0}, chr(13))")
_WIDEST = {type: max(len(str(end)) for end in ends) for type, ends in INTEGERS.items()}
_WIDEST |= {
    "BOOLEAN": 5,
    "FLOAT": 19,
    "DOUBLE": 24,
    "DATE": 10,
    "TIME": 15,
    "TIMESTAMP": 26,
    TIMESTAMPTZ: 32,
    "UUID": 36,
}


def write(export: Export) -> None:
    widths = _widths(export)
    limits_by_column = [
        (column, ColumnLimits(TEXT, length=widths[column.name], conditions=_ONE_LINE * is_free_text(column)))
        for column in export.columns
        if family(column.type) != "number" or widths[column.name] < (_widest(column.type) or 0)
    ]
    try:
        export.check(limits_by_column, "A field of its width, on one line,")
    except TableRefusedError as error:
        setting = ";".join(f"{name}={width}" for name, width in widths.items())
        problem = f"{error} If the file's readers can follow, widen it in the table's widths: {setting}."
        raise TableRefusedError(problem, by_rows=True, file_id=error.file_id) from None
    fields = (
        f"{'lpad' if family(c.type) == 'number' else 'rpad'}(coalesce({as_text(c)}, ''), {widths[c.name]}, ' ')"
        for c in export.columns
    )
    with export.path.open("wb") as file:
        file.writelines(export.text_of(f"concat({', '.join(fields)}, e'\\n')"))


def _widest(type: str) -> int | None:
    return digits[0] + 2 if (digits := decimal_digits(type)) else _WIDEST.get(type)


def _widths(export: Export) -> dict[str, int]:
    """Readers go by position, so a width that was not stated is settled once: by the type, or by the longest value."""
    delivery, names = export.delivery, [name for name, _ in export.columns]
    widths = {name: widest for name, type in export.columns if (widest := _widest(type))}
    widths |= export.notes.get("widths", {})
    widths |= {name: delivery.lengths[name.lower()] for name in names if name.lower() in delivery.lengths}
    widths |= {delivery.column(name, "widths").name: width for name, width in delivery.storage.widths}
    free = [column for column in export.columns if column.name not in widths]
    longest = delivery.everything.aggregate(", ".join(["count(*)", *(f"max(length({as_text(c)}))" for c in free)]))
    count, *found = longest.fetchall()[0]
    widths |= {name: most or 1 for (name, _), most in zip(free, found, strict=True)}
    if count:
        export.notes["widths"] = {name: widths[name] for name in names}
    return {name: widths[name] for name in names}
