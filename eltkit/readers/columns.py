"""Matching the names in a file to a controlfile's fields."""

from collections.abc import Sequence

from eltkit.errors import DataError, nearest
from eltkit.project.controlfile import Controlfile
from eltkit.project.layout import Layout
from eltkit.project.names import distinct_names, normal, squashed
from eltkit.readers.base import Findings

MOST_COLUMNS = 16_384


def find_fields(names: Sequence[str], controlfile: Controlfile) -> dict[str, list[int]]:
    """For each field, the positions in `names` that spell it, ignoring case and spacing only where need be."""
    found: dict[str, list[int]] = {field.name: [] for field in controlfile.fields}
    free = {at: name for at, name in enumerate(names) if name.strip()}
    for spelling in (str.strip, normal, squashed):
        wanted = {spelling(name): name for name, positions in found.items() if not positions}
        if not wanted:
            break
        for at, name in list(free.items()):
            if field := wanted.get(spelling(name)):
                found[field].append(at)
                del free[at]
    if len(names) >= len(found) and not all(found.values()):
        # Blank and repeated names can be asked for by the names that they get without a controlfile.
        defaults = {name: at for at, name in enumerate(distinct_names(names))}
        if all(len(at) == 1 or normal(name) in defaults for name, at in found.items()):
            return {name: at if len(at) == 1 else [defaults[normal(name)]] for name, at in found.items()}
    return found


def match_fields(names: Sequence[str], layout: Layout, findings: Findings, line: int | None) -> list[int]:
    """The position of each field among `names`. Other names get a warning. Raises DataError unless all are there."""
    if not (controlfile := layout.controlfile):
        return list(range(len(names)))
    found = find_fields(names, controlfile)
    used = {at for positions in found.values() for at in positions}
    unknown = [name.strip() for at, name in enumerate(names) if at not in used and name.strip()]
    if missing := [name for name, positions in found.items() if not positions]:
        findings.missing = missing
        others = f" Its other columns are {', '.join(unknown)}." if 0 < len(unknown) <= 12 else ""
        hint = f" Is it {near}?" if (near := nearest(missing[0], unknown)) else others
        raise DataError(f"the header lacks {', '.join(missing)}, which {controlfile.path} needs.{hint}", line)
    for name, positions in found.items():
        if len(positions) > 1 and len(positions) > sum(
            field.name.lower() == name.lower() for field in controlfile.positions
        ):
            raise DataError(f"the header has {len(positions)} columns that could be {name}.", line)
    warn_unknown(unknown, layout, findings)
    return [positions[-1] for positions in found.values()]


def check_skipped(cells: list[str], line: int, controlfile: Controlfile, *, last: bool) -> None:
    """A line that `skip` passes over, above columns that go by position. It may show that to be a mistake."""
    fields, found = controlfile.positions, find_fields(cells, controlfile)
    moved = [f.name for at, f in enumerate(fields) if not f.shadowed and found[f.name] and at not in found[f.name]]
    # A title may hold a field's name too, but it is not as wide as a record.
    if moved and (sum(bool(cell.strip()) for cell in cells) >= len(fields) or (last and len(moved) > 1)):
        raise DataError(
            f"columns go by position, since skip is set, yet this line has {' and '.join(moved[:2])} elsewhere "
            f"than {controlfile.path} does. Give the fields this line's order, or other names.",
            line,
        )


def warn_unknown(names: Sequence[str], layout: Layout, findings: Findings) -> None:
    names = [name for name in names if squashed(name) not in layout.read_elsewhere]
    if not names or not (controlfile := layout.controlfile):
        return
    listed = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
    findings.warn(f"left out the unknown column{'s' if len(names) > 1 else ''} {listed}, not in {controlfile.path}")


def check_width(count: int, line: int | None) -> None:
    if count > MOST_COLUMNS:
        raise DataError(f"there are {count:,} columns, and the limit is {MOST_COLUMNS:,}.", line)
