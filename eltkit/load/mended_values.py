"""Mended rows are read by today's rules. Those must not give them other values than the rules of their file would."""

from collections import deque

from eltkit.engine.receipts import Receipt
from eltkit.errors import DataError
from eltkit.load.file_load import FileLoad
from eltkit.load.file_scan import FileScan
from eltkit.load.readings import Readings
from eltkit.load.validator import Validator
from eltkit.project.feeds import Feed, Tolerance
from eltkit.project.strategy import Strategy
from eltkit.readers.base import line_of
from eltkit.session import Session
from eltkit.sql import conversions
from eltkit.sql.checks import LINE
from eltkit.sql.staging import STAGED
from eltkit.sql.text import quote

_THEN = 'temp."#as first read"'


def require_one_reading(session: Session, file_load: FileLoad, original: Receipt) -> None:
    """Raises DataError if a row passes both rules with different values, as 1,250 does once `decimal` has changed."""
    engine, reading = session.engine, Readings(session, file_load.feed).of(original, file_load.feed)
    if not reading.is_earlier or not (before := _stage(session, file_load, reading.feed)):
        return
    engine.execute(f"CREATE OR REPLACE TEMP TABLE {_THEN} AS FROM {STAGED}")
    for name, type in _stage(session, file_load, file_load.feed).items():
        if name in before:
            old, new = f"t.{quote(name)}", f"s.{quote(name)}"
            # A change to text alone may keep a spelling, such as 007, that stands for the same value.
            same = conversions.between(type, before[name]).value(new)
            rows = f"FROM {_THEN} t JOIN {STAGED} s USING ({LINE}) WHERE {old} <> {same}"
            for line, was, now in engine.rows(
                f"SELECT {LINE}, {old}::VARCHAR, {new}::VARCHAR {rows} ORDER BY 1 LIMIT 1"
            ):
                raise DataError(
                    f"today's rules read {name} as {now[:60]}, and those that loaded {original.file} as {was[:60]}.",
                    line=line_of(line),
                    advice="If today's are right for that whole file, reload the feed first. If not, write the rows as "
                    "today's rules expect, and retry them with --force.",
                )
    engine.execute(f"DROP TABLE {_THEN}")


def _stage(session: Session, file_load: FileLoad, feed: Feed) -> dict[str, str]:
    """Put in STAGED the rows that pass the feed's rules, and return their types by name."""
    scan = FileScan(file_load.path, feed.layout, feed.name)
    scan.provenance = file_load.provenance
    validator = Validator(session.engine, feed.layout, Strategy(), Tolerance(), session.observer, "Comparing rules", 0)
    validator.trial = session.dry_run
    staged = validator.validate(deque([scan]), destination=lambda *_: STAGED).staged
    return {name.lower(): type for name, type in staged.columns} if staged else {}
