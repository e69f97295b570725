"""A feed's hooks, at their points in the loading of its files."""

import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from eltkit.engine.dues import note_hooked
from eltkit.engine.table import Table
from eltkit.flow.hooking.hook_sql import Subject
from eltkit.flow.hooking.hooks import ROWS, HookError, Hooks
from eltkit.flow.loading.admission import Attempt
from eltkit.flow.loading.examiner import Examined, Examiner
from eltkit.flow.loading.reading import Reading
from eltkit.flow.session import Session, StartOver
from eltkit.project.destinations import has_pre_script
from eltkit.project.feeds import Feed
from eltkit.project.names import FILE_ID
from eltkit.readers.base import LINE
from eltkit.results import Fault
from eltkit.sql.positions import numbered
from eltkit.sql.staging import STAGED
from eltkit.sql.text import listed, literal, quote

_LINES = 'temp."#row_lines"'


class FileHooks:
    """When a hook fails, the transaction starts over, and this time the file fails before it is read."""

    def __init__(self, session: Session, feed: Feed) -> None:
        self.session, self.feed, self.hooks = session, feed, Hooks(session, feed)
        self.in_targets = any(hook.target for hook in session.project.hooks.get(feed.name, ()))
        self.wants_rows = self.hooks.wants_rows
        # Whether later files must wait.
        self.fatal = False
        self._doomed: dict[Path, tuple[int, list[Fault], int]] = {}

    @contextmanager
    def _blaming(self, attempt: Attempt) -> Iterator[None]:
        try:
            yield
        except HookError as error:
            self._doomed[attempt.path] = attempt.rows, [Fault(None, None, None, str(error), error.advice)], 1
            self.fatal |= error.hook.on_error == "die"
            raise StartOver from None

    def before(self, attempt: Attempt, file_id: int) -> None:
        """Scripts work on a copy of the file. Rows that were set aside have been through them already."""
        if doom := self._doomed.get(attempt.path):
            attempt.result.rows, attempt.findings.fatal, attempt.stopped_by_hook = doom[0], True, True
            attempt.findings.add(doom[1], doom[2])
            return
        with self._blaming(attempt):
            if has_pre_script(self.session.project, self.feed) and not attempt.joins:
                path = attempt.path if self.session.dry_run else attempt.copy.make()
                self.hooks.scripts("pre", replace(_subject(attempt, file_id), path=path))
                if not path.is_file():
                    attempt.findings.fail(
                        "a pre script has moved or deleted it.", advice="Rewrite $ELTKIT_FILE instead."
                    )
                attempt.copy.share()
            self.hooks.sql("pre", _subject(attempt, file_id))

    def staged(
        self, attempts: Sequence[Attempt], examined: Examined, examiner: Examiner, table: Table, first_id: int
    ) -> None:
        """There are several `attempts` only if they replace the table's rows as one, and so are seen as one."""
        engine, head = self.session.engine, attempts[0]
        if not (staged := examined.staged or table.stage_nothing()):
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

        def recheck() -> None:
            if examined.staged:
                self._recheck(attempts, staged.names, examiner, first_id)

        with self._blaming(head):
            self.hooks.staged(ROWS, _subject(head, first_id), recheck)
        engine.execute(f"DROP TABLE IF EXISTS {ROWS}", f"DROP TABLE IF EXISTS {_LINES}")

    def _recheck(self, attempts: Sequence[Attempt], names: Sequence[str], examiner: Examiner, first_id: int) -> None:
        """Scan the changed rows as a file's would be. That fills STAGED again."""
        owner = f"least(greatest(coalesce(r.{FILE_ID}, 0) - {first_id}, 0), {len(attempts) - 1})"
        query = (
            f"SELECT {listed(names, 'r')}, coalesce(l.{quote(LINE)}, 0) AS {quote(LINE)} "
            f'FROM {numbered(ROWS, names)} r LEFT JOIN {_LINES} l ON l."#row" = r."#row" WHERE {owner} = '
        )
        with tempfile.TemporaryDirectory(prefix="eltkit-") as folder:
            paths = [Path(folder, f"{number}.parquet") for number in range(len(attempts))]
            for number, path in enumerate(paths):
                self.session.engine.execute(f'COPY ({query}{number} ORDER BY r."#row") TO {literal(path)}')
            readings = [_Changed(path, self.feed) for path in paths]
            replace(examiner, layout=readings[0].layout).examine(deque(readings), first_id, lambda *_: STAGED)
        for attempt, reading in zip(attempts, readings, strict=True):
            if reading.findings.error_count:
                note = "after the intermediate hook"
                faults = [
                    replace(f, line=f.line or None, message=f"{f.message} ({note})") for f in reading.findings.errors
                ]
                self._doomed[attempt.path] = attempt.rows, faults, reading.findings.error_count
            attempt.good_rows, attempt.copies = reading.good_rows, reading.copies
        if any(attempt.path in self._doomed for attempt in attempts):
            raise StartOver

    def after(self, attempts: Sequence[Attempt], table: Table) -> None:
        for attempt in attempts:
            file_id = attempt.result.file_id or 0
            with self._blaming(attempt):
                self.hooks.sql("post", _subject(attempt, file_id))
            if self.in_targets:
                # Even if the file changed no row, the targets must hear of it.
                table.begin_version()
                note_hooked(self.session.engine, self.feed.name, table.name, attempt.result.file, file_id)


def _subject(attempt: Attempt, file_id: int) -> Subject:
    own_id = attempt.joins.file_id if attempt.joins else file_id
    return Subject(attempt.result.file, attempt.content.path, own_id, attempt.path.parent)


class _Changed(Reading):
    """Rows that have their types already."""

    def __init__(self, path: Path, feed: Feed) -> None:
        super().__init__(path, replace(feed.layout, decimal="."), feed.name)

    def schema(self) -> pa.Schema:
        return pq.read_schema(self.path)

    def batches(self) -> Iterator[pa.RecordBatch]:
        with pq.ParquetFile(self.path) as file:
            yield from file.iter_batches()
