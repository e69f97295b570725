"""Fixed width, in characters. Numbers are set to the right, all else to the left, and NULL is blank."""

from eltkit.sql.types import TEXT, family
from eltkit.targets.file.export import Export, as_text
from eltkit.targets.fitting import Room

_ONE_LINE = (r"NOT regexp_matches({0}, '[\r\n]')",)


def write(export: Export) -> None:
    widths = _widths(export)
    rooms = [(column, Room(TEXT, length=widths[column.name], limits=_ONE_LINE)) for column in export.columns]
    export.check(rooms, "A field of its width, on one line,")
    fields = (
        f"{'lpad' if family(c.type) == 'number' else 'rpad'}(coalesce({as_text(c)}, ''), {widths[c.name]}, ' ')"
        for c in export.columns
    )
    with export.path.open("wb") as file:
        file.writelines(export.text_of(f"concat({', '.join(fields)}, e'\\n')"))


def _widths(export: Export) -> dict[str, int]:
    """A column with no stated width is as wide as its longest value has ever been."""
    delivery = export.delivery
    stated = {name: delivery.lengths[name.lower()] for name, _ in export.columns if name.lower() in delivery.lengths}
    stated |= {delivery.column(name, "widths").name: width for name, width in delivery.storage.widths}
    if not (free := [column for column in export.columns if column.name not in stated]):
        return stated
    longest = delivery.everything.aggregate(", ".join(f"max(length({as_text(c)}))" for c in free)).fetchall()[0]
    before = export.notes.get("widths", {})
    found = {name: max(most or 1, before.get(name, 1)) for (name, _), most in zip(free, longest, strict=True)}
    if found != before:
        setting = ";".join(f"{name}={width}" for name, width in found.items())
        export.warnings.append(
            f"the fields of {delivery.table.name} move as values grow. To fix them, set widths: {setting}"
        )
    export.notes["widths"] = found
    return stated | found
