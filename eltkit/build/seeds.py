"""Seeds: small CSV files in the project. Each column gets the narrowest type that holds all its values exactly."""

import csv
import io
import re

import duckdb
import pyarrow as pa

from eltkit.engine.connection import brief
from eltkit.engine.engine import Engine
from eltkit.errors import EltkitError, SourceLocation, nearest, plural, suggest
from eltkit.project.models import Model
from eltkit.project.project import Project
from eltkit.project.text import read_text
from eltkit.readers.type_inference import SeedTypes
from eltkit.sql.fixtures import typed
from eltkit.sql.text import literal, quote
from eltkit.sql.types import TEXT


def seed_sql(project: Project, engine: Engine, seed: Model) -> str:
    """A query for the seed's rows, which works on the engine's own connection."""
    header, lines, records = _read(project, seed)
    declared = _declared(engine, seed, header)
    arrays, picked = {"line": pa.array(lines, pa.int64())}, []
    for at, name in enumerate(header):
        cells = [record[at] or None for record in records]
        bare = [None if not cell or cell.strip().lower() in ("", "null") else cell.strip() for cell in cells]
        type = declared.get(name.lower()) or (_inferred(bare) if any(bare) or not any(cells) else TEXT)
        arrays[f"c{at}"] = pa.array(cells if type == TEXT else bare, pa.string())
        label = f"'line ' || line || ': ' || {literal(name)}"
        picked.append(f"({typed(f'c{at}', type, label)})::{type} AS {quote(name)}")
    engine.connection.register(f"#seed:{seed.name}", pa.table(arrays))
    return f"SELECT {', '.join(picked)} FROM {quote(f'#seed:{seed.name}')}"


def _inferred(values: list[str | None]) -> str:
    classifier = SeedTypes()
    classifier.add(pa.array(values, pa.string()))
    return classifier.sql_type()


def _read(project: Project, seed: Model) -> tuple[list[str], list[int], list[list[str]]]:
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
            if record:
                lines.append(start)
                records.append(record)
            start = reader.line_num + 1
    except (csv.Error, TypeError) as error:
        raise EltkitError(f"not valid CSV: {error}.", SourceLocation(seed.place.path, start)) from None
    header = [name.strip() for name in records[0]] if records else []
    if not header or not all(header) or len({name.lower() for name in header}) < len(header):
        raise EltkitError(
            "a seed needs a header that gives each column a name of its own.", SourceLocation(seed.place.path, 1)
        )
    return header, lines[1:], records[1:]


def _declared(engine: Engine, seed: Model, header: list[str]) -> dict[str, str]:
    declared, place = {}, seed.config.place_of("column_types")
    for name, type in (seed.config.get("column_types") or {}).items():
        if str(name).lower() in map(str.lower, header):
            try:
                declared[str(name).lower()] = engine.describe(f"(SELECT NULL::{type})")[0].type
            except duckdb.Error as error:
                raise EltkitError(f"column_types gives {name} the type {type}: {brief(error)}", place) from None
        # One setting may serve a folder of seeds, so only a near miss is a mistake.
        elif nearest(str(name), header) or place.path != "dbt_project.yml":
            advice = suggest(str(name), header)
            raise EltkitError(f'column_types names "{name}", which is not a column of {seed.name}.{advice}', place)
    return declared


def seed_error(seed: Model, error: duckdb.Error) -> EltkitError:
    if found := re.search(r"Error: line (\d+): (.*)", brief(error)):
        return EltkitError(f"{found[2]} Correct it, or column_types.", SourceLocation(seed.place.path, int(found[1])))
    return EltkitError(brief(error), seed.place)
