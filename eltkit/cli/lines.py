"""Results as lines of text."""

from collections.abc import Sequence

from eltkit.errors import plural
from eltkit.history.file_report import describe_errors, printable
from eltkit.results import Comparison, Counts, FileResult, ModelResult, Publication, Report, Result

SHOWN_ERRORS = 20


def describe(result: Result) -> str:
    match result:
        case FileResult():
            return _file(result)
        case ModelResult():
            return _model(result)
        case Publication():
            return _publication(result)
        case Comparison():
            return _comparison(result)


def summary(report: Report) -> list[str]:
    lines = []
    if report.files:
        taken = [file for file in report.files if file.status in ("loaded", "valid")]
        lines.append(
            _tally("Files", report.files, sum(file.rows for file in taken), sum(file.seconds for file in taken))
        )
    if report.models:
        lines.append(_tally("Models", report.models, 0, sum(model.seconds for model in report.models)))
    for target in dict.fromkeys(table.target for table in report.published):
        tables = [table for table in report.published if table.target == target]
        lines.append(
            _tally(f"Tables in {target}", tables, sum(t.rows_sent for t in tables), sum(t.seconds for t in tables))
        )
    if report.verified:
        lines.append(_tally("Verified", report.verified, 0, 0))
    return [*lines, f"{'Done' if report.ok else 'Failed'} in {report.seconds:.2f} s."]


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
    rows = plural(file.rows, "row") if file.status in ("loaded", "valid") else None
    plain = file.inserted == file.rows and not file.deleted
    line = _line(file.status, file.file, rows, None if plain else _counts(file))
    return f"{line}\n{describe_errors(file, SHOWN_ERRORS)}" if file.errors else line


def _model(model: ModelResult) -> str:
    size = model.materialized if model.rows is None else f"{model.materialized}, {plural(model.rows, 'row')}"
    counts = _counts(model) if model.materialized != "table" or model.updated else None
    if model.status == "built":
        return _line(model.status, model.name, size, counts, model.message)
    return _line(model.status, model.name, _lines(model.message))


def _publication(table: Publication) -> str:
    deleted = f", {table.rows_deleted:,} deleted" if table.rows_deleted else ""
    sent = f"{plural(table.rows_sent, 'row')} sent{deleted}" if table.status == "published" else None
    return _line(table.status, f"{table.table} in {table.target}", sent, _lines(table.message))


def _comparison(table: Comparison) -> str:
    counts = [f"{getattr(table, name):,} {name}" for name in ("missing", "extra", "changed") if getattr(table, name)]
    counts += [f"{table.foreign:,} adopted"] * bool(table.foreign)
    rows = None if table.status == "failed" else ", ".join([plural(table.engine_rows, "row"), *counts])
    line = _line(table.status, f"{table.table} in {table.target}", rows, _lines(table.message))
    return "\n  ".join([line, *map(printable, table.examples)])


def _lines(text: str | None) -> str | None:
    return text and "\n".join(map(printable, text.split("\n")))
