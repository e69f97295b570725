"""One file on its way through a scan, and the copy of it that `pre` scripts may rewrite."""

import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from eltkit.errors import DataError, MachineError
from eltkit.load.derived import Provenance, with_derived
from eltkit.project.feeds import Feed
from eltkit.project.layout import Layout
from eltkit.project.routing import base_name, is_rejects
from eltkit.project.text import storable
from eltkit.readers.base import LINE, Findings, Reader, line_of
from eltkit.readers.choice import reader_for
from eltkit.readers.columns import with_all_fields
from eltkit.readers.content import Content
from eltkit.readers.lines import require_lines
from eltkit.readers.scratch import scratch_folder
from eltkit.readers.totals import TotalsDetector
from eltkit.results import Counts, FileResult, Report

if TYPE_CHECKING:
    from eltkit.load.record_router import RecordRouter


def router_for(path: Path, feeds: Sequence[Feed]) -> "RecordRouter | None":
    if not any(feed.when for feed in feeds):
        return None
    from eltkit.load.record_router import RecordRouter

    return RecordRouter(path, feeds)


def fail_together(results: Sequence[FileResult]) -> bool:
    """If one of a group's results has failed, so do the others."""
    culprit = next((result for result in results if result.status == "failed"), None)
    for result in (result for result in results if culprit and result.status in ("loaded", "valid")):
        result.status, result.code, result.file_id, result.rejected = "failed", "group", None, 0
        vars(result).update(vars(Counts()))
        if culprit and culprit.file != result.file:
            result.next_step = f"It is in one delivery with {culprit.file}, which failed. It will load with that file."
        elif culprit:
            result.next_step = f"It is shared with {culprit.feed}, whose records failed."
    return culprit is not None


class FileScan:
    """One file on its way through a scan, with what has been found in it.

    `trouble` is a fault of the machine, not of the file, which then gets no verdict. `name` is the one that the file
    came under, with any folders that it had in its inbox.
    """

    def __init__(
        self, path: Path, layout: Layout, feed: str | None, router: "RecordRouter | None" = None, name: str = ""
    ) -> None:
        self.path, self.layout, self.router = path, layout, router
        self.result = FileResult(file=storable(name or path.name), feed=feed)
        self.provenance = Provenance(self.result.file)
        # The positions of records to pass over, since they were set aside when the file was first loaded.
        self.left_out: Sequence[int] = ()
        # A file that is replayed may be older than a nullable field or a trailer, and is then read without.
        self.is_replay, self.read_layout = False, layout
        self.findings = self._no_findings()
        # Whether it has only some of the records that its trailer counts, as rejects do.
        self.is_excerpt = self.findings.of_rejects = is_rejects(path.name)
        # Whether `forget` has erased all its records and left it empty, which no reader would accept.
        self.is_emptied = False
        self.read_to_end = False
        # Whether it matches its checksum companion. None until it has been compared with one.
        self.matches_checksum: bool | None = None
        self.trouble: Exception | None = None
        # Whether it has failed by what is in it, before anything was asked of the stored rows or the hooks.
        self.invalid = False
        self.number: int | None = None
        self.good_rows = 0
        # The sum of the good records' positions.
        self.line_sum = 0
        self.copies = 0
        self.bytes_shown = 0
        # A file whose order of columns this one should follow, so that one scan can take both.
        self.follows: FileScan | None = None
        self._batches: Iterator[pa.RecordBatch] | None = None
        self._schema: pa.Schema | None = None
        self._totals: TotalsDetector | None = None
        self._first_line = 0
        # The file as it arrived, and what is read in its place. They differ only after a `pre` script.
        self.original = self.content = Content(path, layout)

    def _no_findings(self) -> Findings:
        return Findings(self.layout.controlfile.hashed if self.layout.controlfile else (), accepted=self.is_replay)

    def replay(self, *, whole: bool) -> None:
        """Read it as a file that has been accepted before. It is not `whole` if records are left out or erased."""
        self.is_replay, self.is_excerpt = True, not whole
        self.findings = self._no_findings()
        if self.layout.unknown_columns == "fail":
            self.layout = self.read_layout = replace(self.layout, unknown_columns="ignore")

    def read_from(self, copy: Path) -> None:
        if self._batches is None:
            self.content = Content(copy, self.layout)
            if self.router:
                self.router.path = copy

    @property
    def reader(self) -> Reader:
        return reader_for(self.content, self.layout)

    @property
    def rows(self) -> int:
        return self.good_rows + self.findings.bad_rows

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Keep whatever goes wrong with this file from touching the others."""
        try:
            yield
        except DataError as error:
            self.findings.fail(error.cause, error.line, error.advice)
        except (OSError, MachineError) as error:
            self.trouble = error

    def schema(self) -> pa.Schema | None:
        """Start reading. None if that shows the file to have no columns to give."""
        if self._batches is None:
            self._batches = iter(())
            with self.guarded():
                batches = self._records(self.findings)
                first = next(batches)
                if first.num_columns > 1:
                    self._schema, self._batches = self._completed(first[:0]).schema, chain([first], batches)
                elif any(batch.num_rows for batch in chain([first], batches)):
                    raise DataError("its records have no fields.")
            if self.is_replay and (controlfile := self.read_layout.controlfile) and self.findings.missing:
                there = tuple(own for own in controlfile.positions if own.name not in self.findings.missing)
                if there and all(own.nullable or own in there for own in controlfile.fields):
                    self.read_layout = replace(self.layout, controlfile=replace(controlfile, positions=there))
                    self.findings, self._batches = self._no_findings(), None
                    return self.schema()
            self.invalid = self._schema is None and self.findings.fatal
        return self._schema

    def _records(self, findings: Findings) -> Iterator[pa.RecordBatch]:
        if self.is_emptied:
            yield with_all_fields(pa.record_batch({LINE: pa.array([], pa.int64())}), self.read_layout)
            return
        batches = self.reader.read(self.content, self.read_layout, findings)
        if share := self.router and self.router.share(self.result.feed or ""):
            batches = share.of(batches, findings)
        order = self.follows.schema() if self.follows and not self.layout.controlfile else None
        for batch in batches:
            require_lines(self.layout, findings)
            yield batch.select(order.names) if order and sorted(order.names) == sorted(batch.schema.names) else batch

    def batches(self) -> Iterator[pa.RecordBatch]:
        batches, self._batches = self._batches, iter(())
        self._totals = TotalsDetector(self.layout, self.findings)
        with self.guarded():
            yield from map(self._completed, self._totals.watching(batches or ()))
            self.read_to_end = True

    def _completed(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The records as they go to the scan."""
        self._first_line = self._first_line or (line_of(batch[LINE][0].as_py()) if len(batch) else 0)
        if self.left_out:
            batch = batch.filter(pc.invert(pc.is_in(batch[LINE], pa.array(self.left_out, pa.int64()))))
        controlfile, read = self.layout.controlfile, self.read_layout.controlfile
        if controlfile and read and (controlfile.derived or read is not controlfile):
            return with_derived(batch, controlfile, read.names, self.provenance, self.findings)
        return batch

    def check_totals(self, *, passes: bool) -> None:
        """Call it after the scan. A totals row that broke a rule has been reported already."""
        if self.findings.bad_rows and self._has_records_as_headings():
            # Set aside, the bad rows would lose the line that they take values from.
            self.findings.fatal = True
        if passes and self._totals and not self.trouble:
            with self.guarded():
                self._totals.judge(lambda: self._records(Findings()), self.findings)
        self.invalid = self.findings.fatal or not passes

    def _has_records_as_headings(self) -> bool:
        last = max(part.control.last_kept_heading if part.control else 0 for _, part in self.findings.leaves())
        return bool(last) and (self.router is not None or last >= self._first_line)

    def report_warnings(self, report: Report) -> None:
        file, feed = self.result.file, self.result.feed
        warnings = map(self.findings.discreet, self.findings.warnings)
        report.warn("file", *(f"{file}: {warning}." for warning in warnings), node=feed, file=file)

    def conclude(self) -> FileResult:
        """The result, with what was found."""
        result, findings = self.result, self.findings
        result.rows, result.error_count, result.errors = self.rows or result.rows, findings.error_count, findings.errors
        result.error_groups = findings.groups
        return result


class WorkingCopy:
    """One file's copy, which all the feeds that share the file read. It is made only if a script asks for it."""

    def __init__(self, original: Path, came_as: str | None = None) -> None:
        """With the name that it `came_as`, a file that the archive has compressed is copied as it came."""
        self.original, self.file_scans = original, list[FileScan]()
        came_as = base_name(came_as or original.name)
        self._name = came_as if original.name == f"{came_as}.gz" else original.name
        # Where the file is to go in the archive, once a feed has accepted it.
        self.archive_key: str | None = None
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    @property
    def path(self) -> Path:
        """Where the records are read from."""
        return Path(self._folder.name, self._name) if self._folder else self.original

    def make(self) -> Path:
        """The copy of an encrypted file is decrypted, and is kept in memory."""
        if not self._folder:
            content = Content(self.original, self.file_scans[0].layout)
            self._folder = scratch_folder(secret=bool(content.decryption))
            if content.decryption:
                self._name = re.sub(r"(?i)(?<=.)\.(gpg|pgp|asc)$", "", self._name)
                with content.unwrapped.open() as plain, self.path.open("wb") as copy:
                    shutil.copyfileobj(plain, copy, 1 << 20)
            elif self._name == self.original.name:
                shutil.copy2(self.original, self.path)
            else:
                with self.path.open("wb") as copy:
                    copy.writelines(content.blocks())
            self.path.chmod(0o600)
        return self.path

    def share(self) -> None:
        """Have each reading that has not begun take the copy, as the scripts have left it."""
        for file_scan in self.file_scans if self._folder else ():
            file_scan.read_from(self.path)

    def discard(self) -> None:
        self.file_scans = []
        if self._folder:
            self._folder.cleanup()
