"""Noting, with a file's verdict, the alert, the reply and the scripts that it calls for."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from eltkit.engine.dues import Due, add_dues
from eltkit.errors import DataError, plural
from eltkit.flow.loading.admission import Attempt
from eltkit.flow.session import Session
from eltkit.history.alerts import alert, recipients
from eltkit.history.file_report import describe_errors, printable
from eltkit.inboxes.inlets import folder_of, kind_of
from eltkit.inboxes.messages import MessageSpool
from eltkit.project.destinations import targets_of
from eltkit.project.feeds import Feed
from eltkit.sql.text import qualified, quote

_QUOTED_ERRORS = 50
_SAMPLE_LINES = 10
_SAMPLE_WIDTH = 300
_SAMPLE_REACH = 1_000_000


def note_dues(session: Session, attempts: Sequence[Attempt]) -> None:
    """Call it in the transaction of their verdicts."""
    dues = []
    for attempt in (attempt for attempt in attempts if attempt.result.status != "waiting"):
        feed, result = attempt.feed, attempt.conclude()
        key = _key(attempt)
        event = "failure" if result.status == "failed" or result.rejected else "success"
        if result.status != "duplicate" and (to := recipients(session.project, feed, event)):
            dues.append(Due("alert", feed.name, {"to": to, "letter": _letter(session, attempt, event, key)}))
        if feed.operations.reply:
            dues.append(Due("reply", feed.name, _reply(session, attempt, key)))
        scripts = [h for h in session.project.hooks.get(feed.name, ()) if h.point == "post" and h.language != "sql"]
        if scripts and result.status == "loaded":
            dues.append(Due("post", feed.name, {"file": result.file, "file_id": result.file_id}))
    add_dues(session.engine, dues)


def _key(attempt: Attempt) -> str:
    """The same if a crash brings this very file round again, and different if it is sent again."""
    with suppress(OSError):
        status = attempt.path.stat()
        return f"{attempt.feed.name} {attempt.result.file} {status.st_ino} {status.st_ctime_ns}"
    return f"{attempt.feed.name} {attempt.result.file} {attempt.place}"


def _letter(session: Session, attempt: Attempt, event: str, key: str) -> dict[str, object]:
    feed, result = attempt.feed, attempt.result
    failed = result.status == "failed"
    headline = f"{result.file} failed" if failed else f"{result.file} loaded, {plural(result.rows, 'row')}"
    headline += f", {result.rejected:,} set aside" if result.rejected else ""
    sample = list(_sample(attempt)) if result.errors else []
    counts = ", ".join(f"{getattr(result, n):,} {n}" for n in ("inserted", "updated", "deleted", "unchanged"))
    next_step = f"It is in {feed.fail}. Correct it there, then run eltkit retry." if failed else result.next_step
    report = (
        describe_errors(replace(result, next_step=next_step), _QUOTED_ERRORS) if result.errors or failed else counts
    )
    definition = _definition(session, feed)
    parts = {"": report, "Sample lines": "\n".join(sample), "Table": definition}
    data = {"file": result.file, "status": result.status, "rows": result.rows, "error_count": result.error_count}
    data |= {"errors": [vars(error) for error in result.errors[:_QUOTED_ERRORS]], "sample": sample, "table": definition}
    return vars(alert(session.project, f"file {event} {key}", event, feed, headline, parts, **data))


def _sample(attempt: Attempt) -> Iterator[str]:
    """The first line, and the first bad ones. Nothing, for a file that is not text."""
    bad = sorted({error.line for error in attempt.result.errors if error.line and error.line < _SAMPLE_REACH})
    wanted = {1, *bad[:_SAMPLE_LINES]} if bad else {1, 2, 3}
    with suppress(DataError, OSError):
        for number, line in enumerate(islice(_lines(attempt), max(wanted)), 1):
            if b"\0" in line or line.startswith((b"PK\x03", b"PAR1")):
                return
            if number in wanted:
                yield f"{number:>6}  {printable(line.decode(errors='replace').rstrip())[:_SAMPLE_WIDTH]}"


def _lines(attempt: Attempt) -> Iterator[bytes]:
    """Only the start of each."""
    start = b""
    for block in attempt.content.utf8_blocks(attempt.layout.encoding):
        *whole, start = (start + block).split(b"\n")
        yield from (line[: _SAMPLE_WIDTH * 4] for line in whole)
        start = start[: _SAMPLE_WIDTH * 4]
    yield from [start] if start else ()


def _definition(session: Session, feed: Feed) -> str:
    table = session.project.table(feed)
    fields = feed.layout.controlfile.fields if feed.layout.controlfile else ()
    rules = {f.name: ";".join([*["required"] * (not f.nullable), *(rule.text for rule in f.rules)]) for f in fields}
    columns = session.engine.state(table).columns
    lines = [
        f"  {quote(name)} {type}{',' * (at < len(columns))}" + (f"  -- {rules[name]}" if rules.get(name) else "")
        for at, (name, type) in enumerate(columns, 1)
    ]
    return "\n".join(map(printable, [f"CREATE TABLE {qualified(table)} (", *lines, ");"]))


def _reply(session: Session, attempt: Attempt, key: str) -> dict[str, object]:
    project, feed, result = session.project, attempt.feed, attempt.result
    ids = MessageSpool(folder_of(project, feed), feed).answer_ids([result.file]) if kind_of(feed) == "queue" else {}
    fields = {
        "id": ids.get(result.file, result.file),
        "status": "fail" if result.status == "failed" else "pass",
        "duplicate": result.status == "duplicate",
        **{name: getattr(result, name) for name in ("feed", "file", "file_id", "rows", "rejected", "error_count")},
        "errors": [vars(error) for error in result.errors[:_QUOTED_ERRORS]],
    }
    version = session.engine.state(project.table(feed)).version
    return {"key": key, "fields": fields, "version": version, "targets": targets_of(project, feed)}
