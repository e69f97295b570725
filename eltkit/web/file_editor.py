"""Files in the fail folders: their errors, and correcting them in place."""

import csv
import io
import os
import re
import shutil
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from eltkit.api.validate import check_files
from eltkit.errors import EltkitError, MachineError
from eltkit.history import edits, views
from eltkit.history.failed_files import FailedFile
from eltkit.history.store import Store
from eltkit.inboxes import folders
from eltkit.project.masking import Mask, unmasked
from eltkit.project.project import Project
from eltkit.project.rules import NUMBER
from eltkit.readers.text_lines import Edit, TextLines, editable, visible
from eltkit.results import Fault

_SAVING = threading.Lock()


class ChangedError(EltkitError):
    """A save was based on a file that has changed since. Nothing was written."""


@dataclass(frozen=True)
class ErrorGroup:
    """The errors that one rule found in one field. The `title` is their message, if they all have the same."""

    field: str | None
    rule: str
    title: str
    count: int


@dataclass(frozen=True)
class Validation:
    """The outcome of validating a failed file.

    `errors` are the first of `error_count`. `checked` is true if the file was validated just now, and false if the
    outcome comes from the run that failed it.
    """

    passes: bool
    rows: int
    error_count: int
    errors: list[Fault] = field(repr=False)
    checked: bool
    needs_force: bool = False

    @property
    def groups(self) -> list[ErrorGroup]:
        messages = defaultdict[tuple[str | None, str], list[str]](list)
        for error in self.errors:
            messages[error.field, rule_of(error)].append(error.message)
        titles = {key: own[0] if len(set(own)) == 1 else f"breaks {key[1]}" for key, own in messages.items()}
        return sorted(
            (ErrorGroup(*key, titles[key], len(own)) for key, own in messages.items()), key=lambda g: -g.count
        )

    def within(self, group: ErrorGroup | None) -> list[list[Fault]]:
        """For each line with an error of this group, all its errors."""
        lines: dict[int | None, list[Fault]] = {}
        for error in self.errors:
            lines.setdefault(error.line, []).append(error)
        key = group and (group.field, group.rule)
        return [errors for errors in lines.values() if not key or key in ((e.field, rule_of(e)) for e in errors)]


def rule_of(error: Fault) -> str:
    return error.rule or error.message


class ValidationCache:
    """The latest validation of each failed file, so that paging through a large file's errors reads it once."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._checked: dict[Path, tuple[tuple[str, int], Validation]] = {}

    def of(self, failed: FailedFile, store: Store) -> Validation:
        state, validation = self._checked.get(failed.path, (None, None))
        return (state == _state(failed) and validation) or _validation_by_run(store, failed) or self.check(failed)

    def check(self, failed: FailedFile) -> Validation:
        """Validate the file as `eltkit validate` does, by the current rules."""
        state, report = _state(failed), check_files(self._project, failed.feed, [failed.path])
        if report.errors:
            raise MachineError(report.errors[0])
        errors = _in_order([error for result in report.files for error in result.errors])
        count, rows = sum(file.error_count for file in report.files), sum(file.rows for file in report.files)
        self._checked[failed.path] = state, (validation := Validation(report.ok, rows, count, errors, checked=True))
        return validation


def _state(failed: FailedFile) -> tuple[str, int]:
    """The cache key of a file. It includes the time of its error report, which a run that fails it again rewrites."""
    return failed.version, folders.report_of(failed.path).stat().st_mtime_ns


def _validation_by_run(store: Store, failed: FailedFile) -> Validation | None:
    """The errors that the last run found, unless the file has changed since. Only loading shows some of them."""
    if failed.path.stat().st_mtime_ns > folders.report_of(failed.path).stat().st_mtime_ns:
        return None
    steps = [views.last_of_file(store, feed, failed.name) for feed in failed.feed.sharers or [failed.feed.name]]
    if not (results := [step.result for step in steps if step and step.status == "failed"]):
        return None
    errors = [Fault(**error) for result in results for error in result["errors"]]
    errors = errors or [Fault(None, None, None, results[0].get("next_step") or "It failed with another file.")]
    count, rows = (sum(result[key] for result in results) for key in ("error_count", "rows"))
    force = any((result.get("next_step") or "").endswith("--force") for result in results)
    return Validation(False, rows, max(count, 1), _in_order(errors), checked=False, needs_force=force)


def _in_order(errors: list[Fault]) -> list[Fault]:
    return sorted(errors, key=lambda error: error.line or 0)


def edit_lines(failed: FailedFile, version: str, wanted: Sequence[Edit], mask: Mask) -> int:
    """Apply the edits that change something, and return their number. The user typed them over masked text."""
    _expect(failed, version)
    if not wanted:
        return 0
    source = TextLines(failed.content)
    lines = source.read(number for edit in wanted for number in range(edit.line, edit.line + edit.count))
    made, changes = [], []
    for edit in wanted:
        before = editable(lines.get(number, "") for number in range(edit.line, edit.line + edit.count))
        after = edit.text and unmasked(edit.text.replace("\r\n", "\n"), mask(before), before, f"line {edit.line}")
        if after != before:
            made.append(replace(edit, text=after))
            changes.append(edits.Change(edit.line, before, after))
    if made:
        _revise(failed, version, "edited", changes, lambda out: source.rewrite(made, out))
    return len(made)


def replace_file(failed: FailedFile, version: str, corrected: IO[bytes]) -> None:
    _revise(failed, version, "replaced", [], lambda out: shutil.copyfileobj(corrected, out, 1 << 20))


def restore(failed: FailedFile, version: str) -> None:
    if not (trail := edits.open_trail(failed.path)) or trail.original.is_symlink():
        raise ChangedError(f"{failed.name} has not been edited here since it last changed.")
    with trail.original.open("rb") as original:
        _revise(failed, version, "restored", [], lambda out: shutil.copyfileobj(original, out, 1 << 20))


def dismiss(failed: FailedFile, version: str) -> None:
    """Give up on the file, unless it has changed since the page showed it."""
    with _SAVING:
        _expect(failed, version)
        failed.dismiss()


def _revise(
    failed: FailedFile, version: str, action: str, changes: list[edits.Change], write: Callable[[IO[bytes]], object]
) -> None:
    revised = failed.path.with_name(f".eltkit-edit-{os.getpid()}.part")
    with _SAVING:
        try:
            with folders.writing(revised) as out:
                write(out)
            shutil.copymode(failed.path, revised)
            _expect(failed, version)
            edits.note(failed.path, revised, action, changes)
            _expect(failed, version)
            revised.replace(failed.path)
        finally:
            revised.unlink(missing_ok=True)


def _expect(failed: FailedFile, version: str) -> None:
    if failed.version != version:
        raise ChangedError(f"{failed.name} has changed since this page showed it.")


def errors_csv(failed: FailedFile, validation: Validation, mask: Mask) -> bytes:
    """The errors as CSV for the supplier. A spreadsheet shows its accents, and takes no cell as a formula."""
    rows = [[failed.name, e.line or "", e.field or "", e.value or "", e.message] for e in validation.errors]
    if unlisted := validation.error_count - len(validation.errors):
        rows.append([failed.name, "", "", "", f"and {unlisted:,} more errors, which are not listed"])
    text = io.StringIO()
    cells = ([_escape_formula(mask(visible(str(cell)))) for cell in row] for row in rows)
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([["file", "line", "field", "value", "problem"], *cells])
    return text.getvalue().encode("utf-8-sig")


def _escape_formula(cell: str) -> str:
    active = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if active and not re.fullmatch(NUMBER, cell) else cell
