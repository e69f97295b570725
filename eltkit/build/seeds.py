"""Seeds: small CSV files in the project. Each column gets dbt's type, unless that would lose something."""

import csv
import io
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, count
from string import ascii_lowercase

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from eltkit.engine.connection import brief
from eltkit.engine.engine import Engine
from eltkit.errors import EltkitError, SourceLocation, nearest, plural, suggest
from eltkit.project.models import Model
from eltkit.project.profiles import DBT_PROJECT
from eltkit.project.project import Project
from eltkit.project.text import read_text
from eltkit.readers.private_duckdb import private_connection
from eltkit.readers.type_inference import SeedTypes, all_convert
from eltkit.sql.conversions import from_text
from eltkit.sql.text import literal, quote
from eltkit.sql.types import FLOATS, TEXT, TIMESTAMPTZ, family, is_nested

_NULLS = ("", "null", "NULL", "Null")


@dataclass
class SeedQuery:
    """A query for a seed's rows, which works on the engine's own connection, and what its casts do to the values."""

    sql: str
    warnings: list[str]


def seed_query(project: Project, engine: Engine, seed: Model, *, as_stored: bool = False) -> SeedQuery:
    """With `as_stored`, the seed was loaded before seeds had dbt's types, and goes on being read as it was then."""
    header, lines, records = _read(project, seed, like_dbt=not as_stored)
    # dbt takes a name in column_types only as the header spells it.
    fold = str if project.scope.like_dbt and not as_stored else str.lower
    declared, rows = _declared(engine, seed, header, fold), quote(f"#seed:{seed.name}")
    stored = {name: type for name, type in engine.state(project.table(seed)).columns if as_stored}
    arrays, picked, casts = {"line": pa.array(lines, pa.int64())}, [], []
    quoted = set() if as_stored else _unquote_apostrophes(project, seed, records)
    for at, name in enumerate(header):
        cells = pa.array([row[at] for row in records], pa.string())
        cells = _nulled(cells, cells, ("",) if as_stored else _NULLS)
        bare = _nulled(bare := pc.utf8_trim_whitespace(cells), pc.ascii_lower(bare), _NULLS)
        type = declared.get(name.lower()) or (TEXT if at in quoted else _inferred(bare, stored.get(name)))
        arrays[text := f"c{at}"] = cells if type == TEXT else bare
        format = _date_format(bare, type) if name.lower() in declared else None
        value = _cast(text, type, format)
        problem = f"""'line ' || line || {literal(f': {name} "')} || {text} || {literal(f'" does not fit {type}.')}"""
        picked.append(f"CASE WHEN {text} IS NOT NULL THEN coalesce({value}, error({problem})) END AS {quote(name)}")
        if name.lower() in declared:
            casts.append((name, text, type, format))
    engine.connection.register(f"#seed:{seed.name}", pa.table(arrays))
    warnings = _strays(seed, header, fold)
    warnings += [warning for cast in casts for warning in _doubts(engine, rows, seed, *cast)]
    return SeedQuery(f"SELECT {', '.join(picked)} FROM {rows}", warnings)


def _nulled(cells: pa.Array, spelt: pa.Array, nulls: tuple[str, ...]) -> pa.Array:
    return pc.if_else(pc.is_in(spelt, pa.array(nulls)), None, cells)


def _unquote_apostrophes(project: Project, seed: Model, records: list[list[str]]) -> set[int]:
    """Take the marks off values like 'this', as dbt-duckdb's COPY does. Returns the columns that had them.

    They count as quotes only if every value that starts with one ends with one, and the file has no other quotes.
    """
    text = read_text(project.root / seed.place.path, project.root) if project.scope.like_dbt else ""
    if "'" not in text or '"' in text:
        return set()
    marked = [(row, at) for row in records for at, cell in enumerate(row) if cell.startswith("'")]
    if not all(re.fullmatch("'([^']|'')*'", row[at]) for row, at in marked):
        return set()
    for row, at in marked:
        row[at] = row[at][1:-1].replace("''", "'")
    return {at for _, at in marked}


def _inferred(values: pa.Array, stored: str | None) -> str:
    if stored == TEXT or (stored and (conversion := from_text(stored)) and all_convert(conversion, values.drop_null())):
        return stored
    classifier = SeedTypes()
    classifier.add(values)
    return classifier.sql_type()


def _cast(text: str, type: str, format: str | None) -> str:
    """The cast that COPY makes, which is how dbt loads a seed. Other spellings are taken where that would fail."""
    if format:
        return f"try_strptime({text}, {literal(format)})::{type}"
    ways = [f"TRY_CAST({text} AS {type})"]
    if is_nested(type):
        ways.insert(0, f"try({text}::JSON::{type})")
    elif conversion := from_text(type):
        ways.append(conversion.value(text))
    return text if type == TEXT else f"coalesce({', '.join(ways)})"


def _date_format(values: pa.Array, type: str) -> str | None:
    """The format that COPY finds in a column of dates or timestamps, unless they start with their year."""
    found = values.drop_null()
    if type not in ("DATE", "TIMESTAMP") or not len(found) or re.match("[0-9]{4}", found[0].as_py()):
        return None
    with tempfile.TemporaryDirectory(prefix="eltkit-") as folder, private_connection() as private:
        pyarrow.csv.write_csv(pa.table({"v": found}), path := f"{folder}/column.csv")
        options = f"header = true, delim = ',', sample_size = -1, types = [{literal(type)}]"
        ((format,),) = private.sql(f"SELECT {type}Format FROM sniff_csv({literal(path)}, {options})").fetchall()
    return str(format) if format else None


def _doubts(engine: Engine, rows: str, seed: Model, name: str, text: str, type: str, format: str | None) -> list[str]:
    """A warning if column_types has a value rounded or cut, or has days and months read that could be swapped."""
    value = _cast(text, type, format)
    if format:
        swapped = re.sub("%[dm]", lambda code: "%m" if code[0] == "%d" else "%d", format)
        both = f"SELECT count({text}) = count({_cast(text, type, swapped)}) FROM {rows}"
        return [f"{name} is read as {format}, though {swapped} fits too."] if engine.value(both) else []
    if type in FLOATS or not (wide := {"number": "DOUBLE", "moment": TIMESTAMPTZ}.get(family(type))):
        return []
    bent = f"FROM {rows} WHERE TRY_CAST({text} AS {wide}) <> ({value})::VARCHAR::{wide}"
    return [
        f'{seed.place.path}:{line}: column_types makes {name} {type}, so "{given}" is stored as {kept}.'
        for line, given, kept in engine.rows(f"SELECT line, {text}, ({value})::VARCHAR {bent} ORDER BY line LIMIT 1")
    ]


def _read(project: Project, seed: Model, *, like_dbt: bool) -> tuple[list[str], list[int], list[list[str]]]:
    path, lines, records, start = project.root / seed.place.path, [], list[list[str]](), 1
    read_text(path, project.root)
    # Not that text itself, whose quoted line breaks have been translated.
    text = path.read_bytes().decode("utf-8-sig")
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    try:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=seed.config.get("delimiter", ","), strict=True)
        for record in reader:
            if records and record and len(record) != len(records[0]):
                raise csv.Error(f"it has {plural(len(record), 'field')}, and the header has {len(records[0])}")
            # Where there is only one column, a blank line is how NULL is written.
            if record or (like_dbt and records and len(records[0]) == 1):
                lines.append(start)
                records.append(record or [""])
            start = reader.line_num + 1
    except (csv.Error, TypeError) as error:
        raise EltkitError(f"not valid CSV: {error}.", SourceLocation(seed.place.path, start)) from None
    # dbt quotes the names, so its models know them with their spaces.
    spaced = like_dbt and (project.root / DBT_PROJECT).exists() and seed.config.get("quote_columns") is not False
    header = _names([name if spaced else name.strip() for name in records[0]] if records else [])
    if not header or len({name.lower() for name in header}) < len(header):
        raise EltkitError(
            "a seed needs a header that gives each column a name of its own.", SourceLocation(seed.place.path, 1)
        )
    return header, lines[1:], records[1:]


def _names(cells: list[str]) -> list[str]:
    """As in dbt, a column with no name gets a letter, and a repeated name gets a number."""
    names: list[str] = []
    for at, cell in enumerate(cells):
        wanted = cell or ascii_lowercase[at % 26] * (at // 26 + 1)
        names.append(next(n for n in chain([wanted], (f"{wanted}_{copy}" for copy in count(2))) if n not in names))
    return names


def _declared(engine: Engine, seed: Model, header: list[str], fold: Callable[[str], str]) -> dict[str, str]:
    declared, place = {}, seed.config.place_of("column_types")
    for name, type in (seed.config.get("column_types") or {}).items():
        if fold(str(name)) in map(fold, header):
            try:
                declared[str(name).lower()] = engine.describe(f"(SELECT NULL::{type})")[0].type
            except duckdb.Error as error:
                raise EltkitError(f"column_types gives {name} the type {type}: {brief(error)}", place) from None
    return declared


def _strays(seed: Model, header: list[str], fold: Callable[[str], str]) -> list[str]:
    """Warnings for what column_types names in vain. It may serve a folder of seeds, so only near misses count there."""
    place, known = seed.config.place_of("column_types"), set(map(fold, header))
    return [
        f'{place}: column_types names "{name}", which is not a column of {seed.name}.{suggest(name, header)}'
        for name in map(str, seed.config.get("column_types") or {})
        if fold(name) not in known and (nearest(name, header) or place.path != DBT_PROJECT)
    ]


def seed_error(seed: Model, error: duckdb.Error) -> EltkitError:
    if found := re.search(r"Error: line (\d+): (.*)", brief(error)):
        return EltkitError(f"{found[2]} Correct it, or column_types.", SourceLocation(seed.place.path, int(found[1])))
    return EltkitError(brief(error), seed.place)
