"""Noting, with a file's verdict, the alert, the reply and the scripts that it calls for."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from eltkit.engine.dues import Due, Wait, add_dues
from eltkit.errors import DataError, plural
from eltkit.flow.loading.admission import Attempt
from eltkit.flow.operating.replies import reply_error
from eltkit.flow.operating.waits import reply_waits, script_waits
from eltkit.flow.receiving.doorstep import jobs_after
from eltkit.flow.session import Session
from eltkit.history.alerts import alert, recipients
from eltkit.history.file_report import describe_errors, printable
from eltkit.inboxes.inlets import folder_of, kind_of
from eltkit.inboxes.messages import MessageSpool
from eltkit.project.destinations import scripts_of
from eltkit.project.feeds import Feed
from eltkit.results import masked
from eltkit.sql.text import qualified, quote

_QUOTED_ERRORS = 50
_SAMPLE_LINES = 10
_SAMPLE_WIDTH = 300
_SAMPLE_REACH = 1_000_000


def note_dues(session: Session, attempts: Sequence[Attempt]) -> None:
    """Call it in the transaction of their verdicts."""
    project, dues = session.project, list[Due]()
    feeds, files = {attempt.feed.name: attempt.feed for attempt in attempts}, defaultdict[Path, list[Attempt]](list)
    waits = {name: script_waits(session, feed) for name, feed in feeds.items()}
    for attempt in (attempt for attempt in attempts if attempt.result.status != "waiting"):
        feed, result = attempt.feed, attempt.conclude()
        files[attempt.path].append(attempt)
        event = "failure" if result.status == "failed" or result.rejected else "success"
        if result.status != "duplicate" and (to := recipients(project, feed, event)):
            dues.append(Due("alert", feed.name, {"to": to, "letter": _letter(session, attempt, event, _key(attempt))}))
        if scripts_of(project, feed.name, "post") and result.status == "loaded":
            dues.append(Due("post", feed.name, {"file": result.file, "file_id": result.file_id}, waits[feed.name]))
    for name in {attempt.feed.name for attempt in attempts if attempt.result.status == "loaded"}:
        dues += [Due("next", job, {}, waits[name]) for job in jobs_after(session, name)]
    if any(feed.operations.reply for feed in feeds.values()):
        waits = {name: reply_waits(session, feed) for name, feed in feeds.items()}
        dues += [due for sharing in files.values() for due in _replies(session, sharing, waits)]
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


def _replies(session: Session, sharing: Sequence[Attempt], waits: Mapping[str, list[Wait]]) -> Iterator[Due]:
    """One reply for each place that the file's feeds answer to. It speaks for all the feeds that share the file."""
    project, results = session.project, [attempt.result for attempt in sharing]
    errors = sorted((error for result in results for error in result.errors), key=lambda error: error.line or 0)
    verdict = {
        "status": "fail" if any(result.status == "failed" for result in results) else "pass",
        "duplicate": all(result.status == "duplicate" for result in results),
        **{name: sum(getattr(result, name) for result in results) for name in ("rows", "rejected", "error_count")},
        "errors": masked([reply_error(error) for error in errors[:_QUOTED_ERRORS]], session.report.mask),
    }
    answering: dict[object, Attempt] = {}
    for attempt in sorted(sharing, key=lambda attempt: not attempt.result.error_count):
        if (operations := attempt.feed.operations).reply:
            answering.setdefault((operations.reply, operations.reply_template), attempt)
    for attempt in answering.values():
        feed, file = attempt.feed, attempt.result.file
        ids = MessageSpool(folder_of(project, feed), feed).answer_ids([file]) if kind_of(feed) == "queue" else {}
        fields = {"id": ids.get(file, file), "feed": feed.name, "file": file, "file_id": attempt.result.file_id}
        details = {"key": _key(sharing[0]) + f" {feed.name}" * (len(answering) > 1), "fields": fields | verdict}
        yield Due("reply", feed.name, details, _in_order(session, [w for a in sharing for w in waits[a.feed.name]]))


def _in_order(session: Session, waits: list[Wait]) -> list[Wait]:
    order = session.project.graph.order
    return sorted(set(waits), key=lambda wait: (order.index(wait.node) if wait.node in order else 0, wait.target))
