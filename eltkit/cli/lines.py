"""Results as lines of text."""

from collections.abc import Mapping, Sequence

from eltkit.errors import plural
from eltkit.history.file_report import describe_errors, printable, title_of
from eltkit.results import (
    CheckResult,
    Comparison,
    Counts,
    Difference,
    FileResult,
    HookResult,
    ModelResult,
    Publication,
    Report,
    Result,
    TableChange,
)

SHOWN_ERRORS = 20


def describe(result: Result) -> str:
    match result:
        case FileResult():
            return _file(result)
        case ModelResult():
            return _model(result)
        case CheckResult():
            return _test(result)
        case HookResult():
            return _hook(result)
        case Publication():
            return _publication(result)
        case Comparison():
            return _comparison(result)


def summary(report: Report) -> list[str]:
    lines = [*map(printable, report.found)]
    if report.files:
        taken = [file for file in report.files if file.status in ("loaded", "valid")]
        rows, seconds = sum(file.rows for file in taken), sum(file.seconds for file in taken)
        lines.append(_tally("Files", _each_file_once(report.files), rows, seconds))
    if report.models:
        lines.append(_tally("Models", report.models, 0, sum(model.seconds for model in report.models)))
    if report.tests:
        spared = sum(test.followed for test in report.tests)
        lines.append(_tally("Tests", report.tests, 0, 0) + (f" {spared:,} read only the new rows." if spared else ""))
    for target in dict.fromkeys(table.target for table in report.published):
        tables = [table for table in report.published if table.target == target]
        lines.append(
            _tally(f"Tables in {target}", tables, sum(t.rows_sent for t in tables), sum(t.seconds for t in tables))
        )
    if report.verified:
        lines.append(_tally("Verified", report.verified, 0, 0))
    return [*lines, f"{'Done' if report.ok else 'Failed'} in {report.seconds:.2f} s."]


def _each_file_once(files: Sequence[FileResult]) -> list[FileResult]:
    """Of a shared file's results, keep those of the first feed that has each status."""
    first: dict[object, str | None] = {}
    return [
        file
        for file in files
        if first.setdefault((file.file, file.status, frozenset([file.feed, *file.shared_with])), file.feed) == file.feed
    ]


def _tally(title: str, results: Sequence[Result], rows: int, seconds: float) -> str:
    statuses = [result.status for result in results]
    text = f"{title}: " + ", ".join(f"{statuses.count(status):,} {status}" for status in dict.fromkeys(statuses))
    if rows and seconds:
        return f"{text}. {plural(rows, 'row')} in {seconds:.2f} s ({rows / seconds:,.0f} rows/s)."
    return f"{text} in {seconds:.2f} s." if seconds >= 0.005 else f"{text}."


def _counts(counts: Counts) -> str:
    names = ("inserted", "updated", "deleted", "unchanged")
    return ", ".join(f"{getattr(counts, name):,} {name}" for name in names if getattr(counts, name))


def _line(status: str, name: str, *details: str | None) -> str:
    return f"{status:<10} {printable(name)}" + "".join(f"  {detail}" for detail in details if detail)


def _file(file: FileResult) -> str:
    if file.status == "failed":
        return describe_errors(file, SHOWN_ERRORS)
    if file.status == "unloaded":
        # Some of them may have gone back to earlier values. The table's own line says what became of them.
        return _line(file.status, title_of(file), f"had written {plural(file.deleted, 'row')}")
    rows = plural(file.rows, "row") if file.status in ("loaded", "valid") else None
    plain = file.inserted == file.rows and not file.deleted
    line = _line(file.status, title_of(file), rows, None if plain else _counts(file))
    return f"{line}\n{describe_errors(file, SHOWN_ERRORS)}" if file.errors else line


def failed_like(file: FileResult, first: FileResult) -> str:
    tally = plural(file.error_count, "error") + (f" in {plural(file.rows, 'row')}" if file.rows else "")
    return printable(f"{title_of(file)} failed: {tally}, with the same cause as {first.file}.")


def _model(model: ModelResult) -> str:
    size = model.materialized if model.rows is None else f"{model.materialized}, {plural(model.rows, 'row')}"
    counts = _counts(model) if model.materialized != "table" or model.updated or model.followed else None
    if model.status == "built":
        parts = None if model.partitions is None else f"{plural(model.partitions, 'partition')} recomputed"
        reason = model.reason and f"({printable(model.reason)})"
        way = "followed the change" if model.followed else None
        return _line(model.status, model.name, size, way, parts, counts, reason, _lines(model.message))
    return _line(model.status, model.name, _lines(model.message))


def table_change(change: TableChange) -> str:
    verb = "rewritten" if change.status == "erased" else "read"
    files = f"; {plural(change.files, 'file')} {verb}" if change.files else ""
    changes = (_changes(change.diff) or "no row differs") if change.diff else "its changes are not known"
    return _line("table", change.name, f"{change.status}: {changes}{files}")


def difference(name: str, diff: Difference) -> str:
    return _line("differs" if (changes := _changes(diff)) else "same", name, changes)


def _changes(diff: Difference) -> str:
    parts = ["a new table"] if diff.new else []
    for verb in ("added", "removed", "retyped"):
        if columns := getattr(diff, f"columns_{verb}"):
            parts.append(f"{plural(len(columns), 'column')} {verb} ({', '.join(columns)})")
    for verb in ("added", "removed", "changed"):
        if count := getattr(diff, f"rows_{verb}"):
            parts.append(f"{plural(count, 'row')} {verb}")
    return printable(", ".join(parts))


def table(names: Sequence[str], rows: Sequence[Sequence[str | None]], widest: int = 60) -> list[str]:
    """Rows in aligned columns, below their names."""
    texts = [[printable("NULL" if cell is None else cell) for cell in row] for row in [names, *rows]]
    cells = [[text if len(text) <= widest else f"{text[: widest - 3]}..." for text in row] for row in texts]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def _records(rows: Sequence[Mapping[str, str | None]]) -> list[str]:
    return table(list(rows[0]), [list(row.values()) for row in rows]) if rows else []


def _test(test: CheckResult) -> str:
    if test.status == "passed":
        return _line(test.status, test.name)
    kept = [f"Kept in the engine as {printable(test.kept)}"] if test.kept else []
    head = _line(test.status, f"test {test.name}", f"{printable(test.place)}: {_lines(test.message)}")
    return "\n  ".join([head, *_records(test.rows), *kept])


def _hook(hook: HookResult) -> str:
    head = _line(hook.status, hook.hook, hook.file and printable(hook.file), _lines(hook.message))
    return "\n  ".join([head, *map(printable, hook.output.splitlines()), *_records(hook.rows[:SHOWN_ERRORS])])


def _publication(table: Publication) -> str:
    deleted = f", {table.rows_deleted:,} deleted" if table.rows_deleted else ""
    sent = f"{plural(table.rows_sent, 'row')} sent{deleted}" if table.status == "published" else None
    return _line(table.status, f"{table.table} in {table.target}", sent, _lines(table.message))


def _comparison(table: Comparison) -> str:
    counts = [f"{getattr(table, name):,} {name}" for name in ("missing", "extra", "changed") if getattr(table, name)]
    if table.foreign:
        counts.append(f"{table.foreign:,} adopted")
    rows = None if table.status == "failed" else ", ".join([plural(table.engine_rows, "row"), *counts])
    line = _line(table.status, f"{table.table} in {table.target}", rows, _lines(table.message))
    return "\n  ".join([line, *map(printable, table.examples)])


def _lines(text: str | None) -> str | None:
    return text and "\n".join(map(printable, text.split("\n")))
