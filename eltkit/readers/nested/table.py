"""Nested records as a table: a column for each field's path or, without a controlfile, for each key."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial, reduce
from operator import getitem
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from eltkit.errors import DataError
from eltkit.project.controlfile import Field
from eltkit.project.layout import Layout
from eltkit.project.names import distinct_names
from eltkit.project.paths import ANYWHERE, EACH, TEXT, TreePath, parse_path, parse_records_path
from eltkit.project.rules import NUMBER_RULES
from eltkit.readers.base import Findings, batch_of
from eltkit.readers.cells import NOT_TEXT, bytes_of, tidied, why_not_text
from eltkit.readers.columns import check_width, warn_unknown
from eltkit.readers.nested.paths import AbsentKeys, Level, is_name
from eltkit.readers.nested.records import (
    MOST_CELLS,
    Ancestor,
    Broken,
    Flat,
    ObjectShape,
    Records,
    Search,
    Walker,
    as_json,
    closeness,
    local_name,
)
from eltkit.results import Fault

_EXPONENT = re.compile(rb"[eE][-+]?[0-9]{1,2}$")


@dataclass(frozen=True)
class Tree:
    """A file of nested records. XML's paths may start with the name of its root element."""

    walk: Walker
    layout: Layout
    xml_root: str | None = None

    @property
    def steps(self) -> tuple[str, ...]:
        if self.layout.records is None:
            return (EACH,) if self.xml_root else ()
        return self._below_root(parse_records_path(self.layout.records))

    def _below_root(self, steps: tuple[str, ...]) -> tuple[str, ...]:
        return steps[1:] if self.xml_root and steps and closeness(steps[0], self.xml_root) else steps

    def paths_of(self, field: Field) -> list[TreePath]:
        """The field's path, then one for each alias: a whole path if it has a slash, and else another last step."""
        own = parse_path(rule.args[0]) if (rule := field.rule("path")) else TreePath((field.name,))
        aliases = field.arguments("alias")
        others = (parse_path(name) if "/" in name else replace(own, steps=(*own.steps[:-1], name)) for name in aliases)
        return [self._from_record(path, field) for path in (own, *others)]

    def _from_record(self, path: TreePath, field: Field) -> TreePath:
        """The path as it goes from the record, or from one of the objects above it."""
        if path.ups > len(self.steps):
            raise DataError(f"the path of {field.name} ({field.place}) goes above the root.")
        if not path.from_root:
            if path.ups and path.steps and is_name(back := self.steps[-path.ups]) and closeness(path.steps[0], back):
                cause = f"the path of {field.name} ({field.place}) leads back to the records, which it can't read."
                raise DataError(cause, advice="Work that out in a model.")
            return path
        steps, shared = self._below_root(path.steps), 0
        while shared < min(len(steps), len(self.steps)) and closeness(steps[shared], self.steps[shared]):
            shared += 1
        if ANYWHERE in self.steps:
            return replace(path, steps=steps)
        return TreePath(steps[shared:], ups=len(self.steps) - shared, count=path.count)

    @property
    def paths(self) -> list[TreePath]:
        fields = self.layout.controlfile.fields if self.layout.controlfile else ()
        return [path for field in fields for path in self.paths_of(field)]

    def search(self, *, keeping: bool = False, flat: Callable[[ObjectShape], bool] | None = None) -> Search:
        firsts = {path.steps[0] if path.steps else EACH for path in self.paths if _is_outside(path)}
        wide = bool(firsts & {EACH, ANYWHERE})
        return Search(
            self.steps,
            lambda key: (wide and key != "#key") or any(closeness(step, key) for step in firsts),
            keeping,
            flat,
            self.layout.may_lack_records,
        )

    def read(self, findings: Findings) -> Iterator[pa.RecordBatch]:
        table = _Table(self, findings)
        for records in self.walk(self.search(flat=table.takes_flat if table.has_plain_paths else None)):
            if isinstance(records, Flat):
                yield table.of_flat(records)
            else:
                yield from map(table.of_records, records.in_batches(MOST_CELLS // (len(table.names) or 1)))
        table.conclude()

    def chosen(self, lines: Collection[int]) -> list[tuple[tuple[Ancestor, ...], str, Any]]:
        """For an excerpt: the ancestors, key and value of the records at `lines`."""
        return [
            (records.above[at], records.keys[at] if records.keys else "", records.values[at])
            for records in self.walk(self.search(keeping=True))
            if isinstance(records, Records)
            for at, position in enumerate(records.positions)
            if position in lines
        ]


def _is_outside(path: TreePath) -> bool:
    return path.from_root or path.ups > 0


class _Table:
    """Turns batches of nested records into Arrow batches, and reports the records and keys that don't fit."""

    def __init__(self, tree: Tree, findings: Findings) -> None:
        self.tree, self.layout, self.findings, self.xml = tree, tree.layout, findings, tree.xml_root is not None
        self.paths, self.keys = tree.paths, [] if tree.layout.controlfile else self._all_keys()
        self.fields = self.layout.controlfile.fields if self.layout.controlfile else ()
        self.names = [field.name for field in self.fields] or distinct_names(
            local_name(key).lstrip("@#") for key in self.keys
        )
        self.firsts = {path.steps[0] if path.steps else EACH for path in self.paths if not _is_outside(path)}
        self.ancestors = self._all_ancestors() if any(map(_is_outside, self.paths)) else {}
        self.seen: dict[str, None] = {}
        self.lists: dict[str, None] = {}
        self.ways = [tree.paths_of(field) for field in self.fields]
        inside = {
            f: [p.steps for p in own if not _is_outside(p) and not p.count]
            for f, own in zip(self.fields, self.ways, strict=True)
        }
        self.absent = AbsentKeys({field.name: own for field, own in inside.items()})
        for field in (field for field in self.fields if field.rule("optional")):
            self.absent.lacking.pop(field.name, None)

    def _all_keys(self) -> list[str]:
        keys: dict[str, object] = {}
        for part in self.tree.walk(self.tree.search(flat=lambda _: True)):
            keys |= dict.fromkeys(part.columns if isinstance(part, Flat) else Level(part.values, self.xml, {}).keys)
            check_width(len(keys), None)
        self._require_text(keys)
        return list(keys)

    def _all_ancestors(self) -> dict[int, Ancestor]:
        """A first pass, since what is outside the records may come after them."""
        parts = (part for part in self.tree.walk(self.tree.search(keeping=True)) if isinstance(part, Records))
        return {ancestor.number: ancestor for part in parts for above in set(part.above) for ancestor in above}

    def _require_text(self, keys: Collection[str]) -> None:
        if bad := next(filter(NOT_TEXT.search, keys), None):
            raise DataError(f"a key is {why_not_text(bad, self.layout)}.")

    @property
    def has_plain_paths(self) -> bool:
        plain = all(
            path == TreePath(path.steps) and path.steps and all(map(is_name, path.steps)) for path in self.paths
        )
        return plain and self.layout.decimal == "."

    def takes_flat(self, shape: ObjectShape) -> bool:
        """Whether no field would be an object, which must be spelt as JSON, or has two of its names there."""
        return not any(own[1:] or reduce(getitem, own[0], shape) for own in self._routes(shape) if own)

    def _routes(self, shape: ObjectShape) -> list[list[list[str]]]:
        """For each column, each run of keys that leads to it."""
        found = ([self._route(path, shape) for path in own] for own in self.ways)
        return [[[key]] if key in shape else [] for key in self.keys] + [list(filter(None, own)) for own in found]

    def _route(self, path: TreePath, shape: ObjectShape) -> list[str]:
        keys, level = [], self._level([], {})
        for step in path.steps:
            if not (near := level.matching(step, list(shape))):
                return []
            keys.append(near[0])
            shape, level.steps = shape[near[0]] or {}, ()
        return keys

    def of_flat(self, flat: Flat) -> pa.RecordBatch:
        absent = pa.nulls(len(flat.positions), pa.string())
        found = (
            reduce(_field, own[0][1:], flat.columns[own[0][0]]) if own else absent for own in self._routes(flat.shape)
        )
        batch = batch_of([tidied(column, self.layout) for column in found], self.names, flat.positions)
        self.absent.see_shape(flat.shape, self._filled(batch))
        return batch

    def _filled(self, batch: pa.RecordBatch) -> set[str]:
        return {name for name in self.absent.lacking if batch[name].null_count < len(batch)}

    def _level(self, values: list[Any], problems: dict[int, str]) -> Level:
        level = Level(values, self.xml, problems)
        level.steps = self.firsts
        return level

    def of_records(self, records: Records) -> pa.RecordBatch:
        problems: dict[int, str] = {}
        values = records.values
        if set(map(type, values)) - {tuple} and EACH not in self.firsts:
            problems = {at: _why_no_object(value) for at, value in enumerate(values) if type(value) is not tuple}
            values = [() if at in problems else value for at, value in enumerate(values)]
        level = self._level(values, problems)
        if fresh := [key for key in level.keys if key not in self.seen]:
            self._require_text(fresh)
            self.seen |= dict.fromkeys(fresh[: 20_000 - len(self.seen)])
            self.lists |= dict.fromkeys(key for key in fresh[:50] if type(level.at_key(key)[0]) in (list, tuple))
        faults: dict[int, list[Fault]] = {}
        found = [level.at_key(key) for key in self.keys]
        for name, paths in zip(self.names, self.ways, strict=False):
            found.append(reduce(partial(_either, name, faults), (self._follow(own, level, records) for own in paths)))
        columns = [self._column(at, cells, faults) for at, cells in enumerate(found)]
        faults |= {at: [Fault(None, None, _shown(records.values[at]), problem)] for at, problem in problems.items()}
        for at in sorted(faults):
            self.findings.reject(records.positions[at], *faults[at])
        batch = batch_of(columns, self.names, pa.array(records.positions, pa.int64()))
        self.absent.see(values, self._filled(batch))
        return batch.filter(pa.array([at not in faults for at in range(len(batch))])) if faults else batch

    def _follow(self, path: TreePath, level: Level, records: Records) -> list[Any]:
        if _is_outside(path):
            numbers = [above[-path.ups].number if len(above) >= (path.ups or 1) else -1 for above in records.above]
            distinct, problems = list(dict.fromkeys(numbers)), dict[int, str]()
            ancestors = [tuple(self.ancestors[number].pairs) if number in self.ancestors else () for number in distinct]
            outside = dict(zip(distinct, Level(ancestors, self.xml, problems).follow(path.steps), strict=True))
            if problems:
                raise DataError(f"outside the records, {problems.popitem()[1]}.")
            found = [outside[number] for number in numbers]
        else:
            found = level.follow(path.steps)
        if path.count:
            return [str(len(value) if type(value) is list else int(value is not None)) for value in found]
        return found

    def _column(self, at: int, cells: list[Any], faults: dict[int, list[Fault]]) -> pa.Array:
        if self.fields and self.fields[at].rule("decimal"):
            cells = [_without_exponent(cell) if type(cell) is bytes else cell for cell in cells]
        # A real number has a point, whatever mark the feed's text has.
        if self.layout.decimal == "," and self.fields and self.fields[at].rule(*NUMBER_RULES, "range"):
            cells = [cell.replace(b".", b",") if type(cell) is bytes else cell for cell in cells]
        try:
            column = pa.array(cells, pa.string())
        except (pa.ArrowException, UnicodeError):
            column = None
        if column is None or b"\0" in bytes_of(column):
            column = pa.array(
                [self._text(cell, row, self.names[at], faults) for row, cell in enumerate(cells)], pa.string()
            )
        return tidied(column, self.layout)

    def _text(self, cell: Any, row: int, name: str, faults: dict[int, list[Fault]]) -> str | bytes | None:
        if cell is None or type(cell) is bytes:
            return cell
        if type(cell) is bool:
            return "true" if cell else "false"
        if self.xml and self.fields and type(cell) is tuple and all(key[0] in "@#" for key, _ in cell):
            return "".join(text for key, text in cell if key == TEXT)
        try:
            text = cell if type(cell) is str else as_json(cell, merge=self.xml)
        except ValueError as error:
            faults.setdefault(row, []).append(Fault(None, name, "", str(error)))
            return None
        if (text.isascii() and "\0" not in text) or not NOT_TEXT.search(text):
            return text
        faults.setdefault(row, []).append(Fault(None, name, text, why_not_text(text, self.layout)))
        return None

    def conclude(self) -> None:
        """Say what the records and the controlfile don't have in common."""
        self.findings.absent = self.absent.lacking
        if not self.fields or not self.seen or self.firsts & {EACH, ANYWHERE}:
            return
        own = {f: paths for f, paths in zip(self.fields, self.ways, strict=True) if not any(map(_is_outside, paths))}
        absent = [
            f for f, paths in own.items() if not any(closeness(p.steps[0], key) for p in paths for key in self.seen)
        ]
        unknown = [local_name(key) for key in self.seen if not any(closeness(step, key) for step in self.firsts)]
        if own and len(absent) == len(own) and not self.findings.concerns:
            inner = next(iter(self.lists), None)
            path = "/".join(filter(None, [self.layout.records, inner and local_name(inner)]))
            advice = f"If the records are further in, set records in rules.csv, such as {path}." if inner else ""
            self.findings.fail(
                f"no record has any of the fields. They have {', '.join(unknown[:10])}.", advice=advice or None
            )
            return
        warn_unknown([name for name in unknown if name != "#key"], self.layout, self.findings)
        if (needed := [field.name for field in absent if not field.rule("optional")]) and not self.findings.concerns:
            self.findings.warn(f"no record has {', '.join(needed)}")


def _either(name: str, faults: dict[int, list[Fault]], ones: list[Any], others: list[Any]) -> list[Any]:
    """The values that a field has under one of its names or another. A record may not have two that differ."""
    for row, (one, other) in enumerate(zip(ones, others, strict=True)):
        if one is not None and other is not None and one != other:
            faults.setdefault(row, []).append(
                Fault(None, name, _shown(other), "differs from the value under its other name")
            )
    return [other if one is None else one for one, other in zip(ones, others, strict=True)]


def _field(struct: pa.Array, key: str) -> pa.Array:
    return pc.struct_field(struct, [struct.type.get_field_index(key)])


def _without_exponent(number: bytes) -> bytes:
    return f"{Decimal(number.decode()):f}".encode() if _EXPONENT.search(number) else number


def _why_no_object(value: Any) -> str:
    return value.problem if isinstance(value, Broken) else "not an object with keys"


def _shown(value: Any) -> str:
    try:
        return value.text if isinstance(value, Broken) else as_json(value, merge=True)
    except ValueError:
        return ""
