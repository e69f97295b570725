"""A feed's hooks, at their points in the loading of its files."""

import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from eltkit.engine.pending import note_hooked
from eltkit.engine.table import Table
from eltkit.hooks.executor import ROWS, HookError, Hooks
from eltkit.hooks.sql import Subject
from eltkit.load.file_load import FileLoad
from eltkit.load.file_scan import FileScan
from eltkit.load.shaping import fingerprints, shaping_hooks, stamps_rows
from eltkit.load.validator import Validated, Validator
from eltkit.project.destinations import has_pre_script
from eltkit.project.feeds import Feed
from eltkit.project.names import FILE_ID, TableName
from eltkit.readers.base import LINE
from eltkit.results import Fault
from eltkit.session import Session, StartOver
from eltkit.sql.positions import numbered
from eltkit.sql.staging import STAGED
from eltkit.sql.text import listed, literal, quote

_LINES = 'temp."#row_lines"'


class FileHooks:
    """One feed's hooks, as its files load.

    When a hook fails, the transaction starts over, and this time the file fails before it is read.
    """

    def __init__(self, session: Session, feed: Feed, replaying: TableName | None = None) -> None:
        self.session, self.feed, self.hooks = session, feed, Hooks(session, feed, replaying)
        self.in_targets = any(hook.target for hook in session.project.hooks.get(feed.name, ()))
        self.wants_rows = self.hooks.wants_rows
        self._has_fingerprints = shaping_hooks(session.project, feed) and not stamps_rows(session.project, feed)
        # Whether later files must wait.
        self.fatal = False
        self._doomed: dict[Path, tuple[int, list[Fault], int]] = {}

    @contextmanager
    def _blaming(self, file_load: FileLoad) -> Iterator[None]:
        try:
            yield
        except HookError as error:
            self._doomed[file_load.path] = file_load.rows, [Fault(None, None, None, str(error), error.advice)], 1
            self.fatal |= error.hook.on_error == "die"
            raise StartOver from None

    def faults_of(self, file_load: FileLoad) -> list[Fault]:
        """What has made the transaction start over, if it was this file."""
        return self._doomed[file_load.path][1] if file_load.path in self._doomed else []

    def before(self, file_load: FileLoad, file_id: int) -> None:
        """Scripts work on a copy of the file. Rows that were set aside have been through them already."""
        if doom := self._doomed.get(file_load.path):
            file_load.result.rows, file_load.findings.fatal, file_load.stopped_by_hook = doom[0], True, True
            file_load.findings.add(doom[1], doom[2])
            return
        self.run_pre_scripts(file_load, file_id)
        self.run_pre_sql(file_load, file_id)

    def run_pre_sql(self, file_load: FileLoad, file_id: int) -> None:
        with self._blaming(file_load):
            self.hooks.sql("pre", _subject(file_load, file_id))

    def run_pre_scripts(self, file_load: FileLoad, file_id: int) -> None:
        with self._blaming(file_load):
            if has_pre_script(self.session.project, self.feed) and not file_load.shaped:
                path = file_load.path if self.session.dry_run else file_load.copy.make()
                self.hooks.scripts("pre", replace(_subject(file_load, file_id), path=path))
                if not path.is_file():
                    file_load.findings.fail(
                        "a pre script has moved or deleted it.", advice="Rewrite $ELTKIT_FILE instead."
                    )
                file_load.copy.share()

    def staged(
        self, file_loads: Sequence[FileLoad], validated: Validated, validator: Validator, table: Table, first_id: int
    ) -> None:
        """There are several `file_loads` only if they replace the table's rows as one, and so are seen as one."""
        engine, head = self.session.engine, file_loads[0]
        if not (staged := validated.staged or table.stage_nothing()):
            return
        ordered = f"FROM {STAGED} ORDER BY {FILE_ID}, {quote(LINE)}"
        engine.execute(f"CREATE OR REPLACE TEMP TABLE {ROWS} AS SELECT {listed(staged.names)}, {FILE_ID} {ordered}")
        if self.hooks.has("intermediate"):
            first = f'(SELECT min("#row") FROM {numbered(ROWS, staged.names)})'
            # A row keeps its rowid through UPDATE and the deletion of others, and so can be traced to its line.
            engine.execute(
                f"CREATE OR REPLACE TEMP TABLE {_LINES} AS SELECT {quote(LINE)}, {first} - 1 + "
                f'row_number() OVER (ORDER BY {FILE_ID}, {quote(LINE)}) AS "#row" FROM {STAGED}'
            )

        identity = "SELECT table_oid FROM duckdb_tables() WHERE temporary AND table_name = '#rows'"
        before = engine.rows(identity) if self.hooks.has("intermediate") else None

        def recheck() -> None:
            if engine.rows(identity) != before:
                # A hook has made the table anew, so its rowids tell nothing.
                engine.execute(f"DELETE FROM {_LINES}")
            if validated.staged:
                self._recheck(file_loads, staged.names, validator, first_id)
                validated.staged = replace(validated.staged, repeats=True)

        with self._blaming(head):
            self.hooks.staged(ROWS, _subject(head, first_id), recheck)
        engine.execute(f"DROP TABLE IF EXISTS {ROWS}", f"DROP TABLE IF EXISTS {_LINES}")

    def note_fingerprints(
        self, file_loads: Sequence[FileLoad], table: Table, validated: Validated, ids: Sequence[int]
    ) -> None:
        """Call it once the hooks have shaped the rows. Mended rows get none if they are among their file's."""
        mingle = file_loads[0].incoming.route.original and not validated.staged
        if self._has_fingerprints and not mingle:
            for file_load, own in zip(file_loads, fingerprints(table, validated.staged, ids), strict=True):
                file_load.fingerprint = own

    def _recheck(
        self, file_loads: Sequence[FileLoad], names: Sequence[str], validator: Validator, first_id: int
    ) -> None:
        """Scan the changed rows as a file's would be. That fills STAGED again."""
        owner = f"least(greatest(coalesce(r.{FILE_ID}, 0) - {first_id}, 0), {len(file_loads) - 1})"
        query = (
            f"SELECT {listed(names, 'r')}, coalesce(l.{quote(LINE)}, 0) AS {quote(LINE)} "
            f'FROM {numbered(ROWS, names)} r LEFT JOIN {_LINES} l ON l."#row" = r."#row" WHERE {owner} = '
        )
        with tempfile.TemporaryDirectory(prefix="eltkit-") as folder:
            paths = [Path(folder, f"{number}.parquet") for number in range(len(file_loads))]
            for number, path in enumerate(paths):
                self.session.engine.execute(f'COPY ({query}{number} ORDER BY r."#row") TO {literal(path)}')
            file_scans = [_Changed(path, self.feed) for path in paths]
            for file_load, file_scan in zip(file_loads, file_scans, strict=True):
                file_scan.findings.parts = file_load.findings.parts
            replace(validator, layout=file_scans[0].layout).validate(deque(file_scans), first_id, lambda *_: STAGED)
        for file_load, file_scan in zip(file_loads, file_scans, strict=True):
            if file_scan.findings.error_count:
                note = "after the intermediate hook"
                faults = [
                    replace(f, line=f.line or None, message=f"{f.message} ({note})") for f in file_scan.findings.errors
                ]
                self._doomed[file_load.path] = file_load.rows, faults, file_scan.findings.error_count
            file_load.good_rows, file_load.copies = file_scan.good_rows, file_scan.copies
        if any(file_load.path in self._doomed for file_load in file_loads):
            raise StartOver

    def after(self, file_loads: Sequence[FileLoad], table: Table) -> None:
        for file_load in file_loads:
            file_id = file_load.result.file_id or 0
            with self._blaming(file_load):
                self.hooks.sql("post", _subject(file_load, file_id))
            if self.in_targets:
                # Even if the file changed no row, the targets must hear of it.
                table.begin_version()
                note_hooked(self.session.engine, self.feed.name, table.name, file_load.result.file, file_id)


def _subject(file_load: FileLoad, file_id: int) -> Subject:
    own_id = file_load.decision.joins.file_id if file_load.decision.joins else file_id
    return Subject(file_load.result.file, file_load.content.path, own_id, file_load.path.parent)


class _Changed(FileScan):
    """Rows that have their types already."""

    def __init__(self, path: Path, feed: Feed) -> None:
        controlfile = feed.layout.controlfile
        super().__init__(
            path, replace(feed.layout, decimal=".", controlfile=controlfile and controlfile.as_stored), feed.name
        )

    def schema(self) -> pa.Schema:
        return pq.read_schema(self.path)

    def batches(self) -> Iterator[pa.RecordBatch]:
        with pq.ParquetFile(self.path) as file:
            yield from file.iter_batches()
