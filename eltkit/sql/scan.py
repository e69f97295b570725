"""The one statement that checks a stream of records, converts them, and stores the good ones."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, zip_longest

from eltkit.project.names import FILE_ID
from eltkit.sql import deleting
from eltkit.sql.checks import CONVERTED, FILE, LINE, Check, CompiledField
from eltkit.sql.text import all_of, nth, quote
from eltkit.sql.types import TEXT

RECORDS = '"#records"'
FAULTS, TOTALS = '"#faults"', '"#totals"'
# Which sheet or member of its file a record is in. RECORDS has this column only if there are `totals`.
PART = '"#part"'
EXAMPLES_OF_A_RULE = 20
# For some cells, the checks that a record has passed already if that cell's `proved` column is not NULL.
Proved = Mapping[CompiledField, Collection[Check]]
_NONE_PROVED: Proved = {}
CREATE_FAULTS = (
    f"CREATE OR REPLACE TEMP TABLE {FAULTS} (file BIGINT, broken INTEGER, count BIGINT, lines BIGINT[], "
    "examples STRUCT(line BIGINT, cells VARCHAR[], texts VARCHAR[], broken INTEGER[])[])"
)
CREATE_TOTALS = f"CREATE OR REPLACE TEMP TABLE {TOTALS} (file BIGINT, part BIGINT, totals VARCHAR[], types VARCHAR[])"


@dataclass(frozen=True)
class Sink:
    """The table for good rows. The first file's get `first_id` as their `file_id`, and so on."""

    table: str
    first_id: int
    with_lines: bool = False
    # Each file's own `file_id`, where it has one already.
    ids: Sequence[int] = ()


def scan_statement(
    cells: Sequence[CompiledField],
    sink: Sink | None,
    *,
    examples: int,
    all_lines: bool = False,
    proved: Proved = _NONE_PROVED,
    totals: Sequence[str] = (),
    reports: bool = True,
    in_ascii: Collection[CompiledField] = (),
) -> str:
    """The statement that reads RECORDS, and writes to FAULTS what is wrong with each file.

    A file's row with no `broken` has the count of its bad rows, and the first `examples`. The checks are numbered
    through all the cells. Each that is the first to fail for some cell has a row too, with that count and such cells.
    Each part of a file gets the aggregates in `totals`, over its good and bad rows, written to TOTALS.
    For the `proved` cells, RECORDS also has columns like those of `proving_query`.
    Unless it `reports`, it only stores the good rows, which takes half as long to plan. The cells `in_ascii` are known
    to have no other characters.
    """
    if not totals and not any(cell.checks or cell.field.rules for cell in cells):
        # Each step below takes memory for every column, which tells with thousands of them.
        values = [f"{cell.raw} AS {cell.value}" for cell in cells]
        return _storing(sink, values, RECORDS) if sink else "SELECT 0"
    flags = [[quote(f"#ok{cell.at}_{number}") for number in range(len(cell.checks))] for cell in cells]
    passed = [flag for own in flags for flag in own]
    tests = [
        _unless_proved(cell, "true", check.sql)
        if check in proved.get(cell, ())
        else (cell in in_ascii and check.for_ascii) or check.sql
        for cell in cells
        for check in cell.checks
    ]
    kept = [FILE, LINE, *(cell.raw for cell in cells), *(cell.value for cell in cells if sink or totals)]
    kept += [*(cell.text for cell in cells if cell.field.rule("convert")), *([PART] if totals else [])]
    converted, marks = CONVERTED, []
    if condition := (strategy := cells[0].context.strategy).deleted_when:
        owners = (cell for cell in cells for _ in cell.checks)
        tests = [deleting.sparing(test, own.name, own.text, strategy) for test, own in zip(tests, owners, strict=True)]
        converted = f"(SELECT *, {deleting.verdict(condition)} AS {deleting.DELETES} FROM {CONVERTED}) AS {CONVERTED}"
        kept, marks = [*kept, deleting.DELETES], [deleting.DELETES, f"{LINE} AS {deleting.ORDER}"]
    values = [*(f"{cell.stored} AS {cell.value}" for cell in cells), *marks] if sink else []
    if sink and not reports:
        # Inside CASE, no test is handed down to Arrow as a filter.
        good = f"{converted} WHERE CASE WHEN {all_of(tests)} THEN true END"
        return f"{converting(cells, RECORDS, proved)}\n{_storing(sink, values, good)}"
    # MATERIALIZED still streams. Without it, each of the two readers below would run the checks for itself.
    shared = f"""{converting(cells, RECORDS, proved)}, "#checked" AS (
{_select([*kept, *(f"{test} AS {flag}" for test, flag in zip(tests, passed, strict=True))], converted)}
), "#judged" AS {"MATERIALIZED " if sink or totals else ""}(
{_select(["*", f'{all_of(passed)} AS "#good"'], '"#checked"')}
)"""
    inserts = [_reporting(cells, flags, examples, all_lines)]
    if totals:
        texts, types = (", ".join(form.format(total) for total in totals) for form in ("({})::VARCHAR", "typeof({})"))
        inserts.append(f'INSERT INTO {TOTALS} SELECT {FILE}, {PART}, [{texts}], [{types}] FROM "#judged" GROUP BY 1, 2')
    if sink:
        inserts.append(_storing(sink, values, '"#judged" WHERE "#good"'))
    earlier = "".join(f', "#written{at}" AS (\n{insert}\n)' for at, insert in enumerate(inserts[:-1]))
    return f"{shared}{earlier}\n{inserts[-1]}"


def _reporting(cells: Sequence[CompiledField], flags: Sequence[Sequence[str]], examples: int, all_lines: bool) -> str:
    """The insert into FAULTS. `flags` name the verdicts of each cell's checks."""
    numbers = count()
    firsts = (" ".join(f"WHEN NOT {flag} THEN {next(numbers)}" for flag in own) for own in flags if own)
    broken = ", ".join(f"CASE {cases} END" for cases in firsts)
    raws = ", ".join(f"{cell.raw}::VARCHAR" for cell in cells)
    is_converted = any(cell.field.rule("convert") for cell in cells)
    texts = ", ".join(cell.text if cell.field.rule("convert") else "NULL" for cell in cells if is_converted)
    owner = nth("rule", (str(at) for at, own in enumerate(flags, 1) for _ in own), "INTEGER")
    row = "{line: line, cells: cells, texts: texts, broken: broken}"
    one = f"{{line: line, cells: [cells[{owner}]], texts: [texts[{owner}]], broken: [rule]}}"
    # Rows that break the same checks are grouped first. An unnest straight on the rows would stop them streaming,
    # and the engine would hold the whole file. Side by side, the unnests give a group's count to one of its examples.
    return f"""INSERT INTO {FAULTS}
  SELECT file, rule, sum(count), flatten(list(lines) FILTER (rule IS NULL AND lines IS NOT NULL)),
    coalesce(min_by(example, line, {examples}) FILTER (rule IS NULL),
      min_by(example, line, {EXAMPLES_OF_A_RULE}) FILTER (rule IS NOT NULL))
  FROM (SELECT file, line, rule, count, lines, CASE WHEN rule IS NULL THEN {row} ELSE {one} END AS example FROM (
    SELECT *, unnest(list_append(broken, NULL)) AS rule FROM (
      SELECT file, broken, unnest([count]) AS count, unnest([lines]) AS lines, unnest(firsts, max_depth := 2) FROM (
        SELECT file, broken, count(*) AS count, {"list(line)" if all_lines else "NULL::BIGINT[]"} AS lines,
          min_by({{line: line, cells: cells, texts: texts}}, line, {max(examples, EXAMPLES_OF_A_RULE)}) AS firsts
        FROM (
          SELECT {FILE} AS file, {LINE} AS line, [{raws}]::VARCHAR[] AS cells, [{texts}]::VARCHAR[] AS texts,
            list_filter([{broken}]::INTEGER[], lambda "#number": "#number" IS NOT NULL) AS broken
          FROM "#judged" WHERE NOT "#good")
        GROUP BY file, broken))))
  GROUP BY file, rule"""


def _storing(sink: Sink, values: Sequence[str], source: str) -> str:
    file_id = nth(FILE, map(str, sink.ids), "BIGINT") if sink.ids else f"{sink.first_id} + {FILE}"
    stored = [*values, f"{file_id} AS {FILE_ID}", *([LINE] if sink.with_lines else [])]
    return f"INSERT INTO {sink.table} BY NAME SELECT {', '.join(stored)} FROM {source}"


def proving_query(cells: Sequence[CompiledField], texts: str) -> str:
    """For each cell, its value if that passes every check that stands alone, and otherwise NULL. Text gives `true`.

    LINE comes too, since the engine may return rows in any order.
    """
    columns = [
        f"CASE WHEN {all_of([check.sql for check in cell.checks if check.alone])} "
        f"THEN {'true' if cell.type == TEXT else cell.value} END AS {cell.proved}"
        for cell in cells
    ]
    return f"{converting(cells, texts)}\n{_select([*columns, LINE], CONVERTED)}"


def passing_query(cell: CompiledField, texts: str) -> str:
    """Whether every one of a cell's texts passes its checks."""
    passes = all_of([check.sql for check in cell.checks])
    return f"{converting([cell], texts)}\nSELECT count(*) = 0 FROM {CONVERTED} WHERE NOT {passes}"


def _unless_proved(cell: CompiledField, known: str, otherwise: str) -> str:
    return f"CASE WHEN {cell.proved} IS NOT NULL THEN {known} ELSE {otherwise} END"


def validation_script(cells: Sequence[CompiledField], examples: int) -> str:
    """The scan as a script that runs by itself, on an empty stand-in for the records."""
    columns = [f"{FILE} BIGINT", f"{LINE} BIGINT"]
    for cell in cells:
        columns.append(f"{cell.raw} VARCHAR /* {cell.name.replace('*', '_')} */")
        columns += [f"{quote(name)} BOOLEAN /* a pattern that RE2 can't run */" for name in cell.slow_patterns]
        columns += [f"{quote(cell.first_currency)} VARCHAR /* its file's first */"] if cell.first_currency else []
    records = f"CREATE OR REPLACE TEMP TABLE {RECORDS} (\n  " + ",\n  ".join(columns) + "\n)"
    note = f"-- A run streams each file's fields into {RECORDS}, trimmed, and NULL where empty."
    return f"{note}\n{records};\n\n{CREATE_FAULTS};\n\n{scan_statement(cells, None, examples=examples)};\n"


def rule_probe(cells: Sequence[CompiledField], probed: Sequence[CompiledField]) -> str:
    """The checks of some of the cells, on a record whose fields are all empty."""
    checks = [check for cell in probed for check in cell.checks]
    return probe(cells if any(check.of_row for check in checks) else probed, [*(check.sql for check in checks), "true"])


def probe(cells: Sequence[CompiledField], expressions: Sequence[str]) -> str:
    """A query for some expressions on a record whose fields are all empty."""
    empty = [f"NULL::VARCHAR AS {cell.raw}" for cell in cells] + [f"0 AS {FILE}", f"0 AS {LINE}"]
    empty += [f"NULL::BOOLEAN AS {quote(name)}" for cell in cells for name in cell.slow_patterns]
    empty += no_currencies(cells)
    record = f"(SELECT {', '.join(empty)})"
    return f"{converting(cells, record)}\n{_select(expressions, CONVERTED)}"


def no_currencies(cells: Sequence[CompiledField]) -> list[str]:
    """The columns that say of records which come from no file that no currency came first."""
    return [f"NULL::VARCHAR AS {quote(cell.first_currency)}" for cell in cells if cell.first_currency]


def converting(cells: Sequence[CompiledField], records: str, proved: Proved = _NONE_PROVED) -> str:
    """A WITH clause that ends in CONVERTED, which has the `records` with each cell's steps and value."""
    known = {cell for cell in proved if cell.type != TEXT}
    steps = (cell.steps_unless_proved(proved[cell]) if cell in known else cell.steps for cell in cells)
    layers = [
        [f"{sql} AS {name}" for step in layer for name, sql in step.items()]
        for layer in zip_longest(*steps, fillvalue={})
    ]
    values = (_unless_proved(cell, cell.proved, cell.value_sql) if cell in known else cell.value_sql for cell in cells)
    layers.append([f"{sql} AS {cell.value}" for cell, sql in zip(cells, values, strict=True)])
    names = [*(quote(f"#step{number}") for number in range(1, len(layers))), CONVERTED]
    parts = zip(names, layers, [records, *names], strict=False)
    return "WITH " + ", ".join(f"{name} AS (\n{_select(['*', *own], source)}\n)" for name, own, source in parts)


def _select(columns: Sequence[str], source: str) -> str:
    return "  SELECT\n    " + ",\n    ".join(columns) + f"\n  FROM {source}"
