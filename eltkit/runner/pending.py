"""Recording, with a file's verdict, the alert, the reply, the scripts and the jobs that it calls for."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from eltkit.engine.pending import Alert, Details, NextJob, PendingAction, PostScripts, Reply, Wait, add_pending
from eltkit.errors import DataError, plural
from eltkit.history.file_report import describe_errors, printable
from eltkit.inboxes.inbox import folder_of, kind_of
from eltkit.inboxes.messages import MessageSpool
from eltkit.load.file_load import FileLoad
from eltkit.notify.alerts import alert, recipients
from eltkit.notify.replies import reply_error
from eltkit.project.destinations import scripts_of
from eltkit.project.feeds import Feed
from eltkit.results import masked
from eltkit.runner.chains import Chains
from eltkit.runner.waits import reply_waits, script_waits
from eltkit.session import Session
from eltkit.sql.text import qualified, quote

_QUOTED_ERRORS = 50
_SAMPLE_LINES = 10
_SAMPLE_WIDTH = 300
_SAMPLE_REACH = 1_000_000


def note_pending(session: Session, file_loads: Sequence[FileLoad], chains: Chains, planned: Collection[str]) -> None:
    """Record what the files call for. Call it in the transaction of their verdicts."""
    project, actions = session.project, list[PendingAction[Details]]()
    feeds, files = (
        {file_load.feed.name: file_load.feed for file_load in file_loads},
        defaultdict[Path, list[FileLoad]](list),
    )
    waits = {name: script_waits(session, feed, planned, chains.called_by(name)) for name, feed in feeds.items()}
    for file_load in (file_load for file_load in file_loads if file_load.result.status != "waiting"):
        feed, result = file_load.feed, file_load.conclude()
        files[file_load.path].append(file_load)
        event = "failure" if result.status == "failed" or result.rejected else "success"
        if result.status != "duplicate" and (to := recipients(project, feed, event)):
            notification = _notification(session, file_load, event, _key(file_load))
            actions.append(PendingAction(feed.name, Alert(to, notification)))
        if scripts_of(project, feed.name, "post") and result.status == "loaded":
            actions.append(PendingAction(feed.name, PostScripts(result.file, result.file_id), waits[feed.name]))
    for name in {file_load.feed.name for file_load in file_loads if file_load.result.status == "loaded"}:
        actions += [PendingAction(job, NextJob(), waits[name]) for job in chains.jobs_after(name)]
    if any(feed.operations.reply for feed in feeds.values()):
        waits = {name: reply_waits(session, feed, planned) for name, feed in feeds.items()}
        actions += [action for sharing in files.values() for action in _replies(session, sharing, waits)]
    add_pending(session.engine, actions)


def _key(file_load: FileLoad) -> str:
    """The same if a crash brings this very file round again, and different if it is sent again."""
    with suppress(OSError):
        status = file_load.path.stat()
        return f"{file_load.feed.name} {file_load.result.file} {status.st_ino} {status.st_ctime_ns}"
    return f"{file_load.feed.name} {file_load.result.file} {file_load.place}"


def _notification(session: Session, file_load: FileLoad, event: str, key: str) -> dict[str, object]:
    feed, result = file_load.feed, file_load.result
    failed = result.status == "failed"
    headline = f"{result.file} failed" if failed else f"{result.file} loaded, {plural(result.rows, 'row')}"
    headline += f", {result.rejected:,} set aside" if result.rejected else ""
    private = file_load.findings.hidden or feed.layout.decrypt
    sample = list(_sample(file_load)) if result.errors and not private else []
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


def _sample(file_load: FileLoad) -> Iterator[str]:
    """The first line, and the first bad ones. Nothing, for a file that is not text."""
    bad = sorted({error.line for error in file_load.result.errors if error.line and error.line < _SAMPLE_REACH})
    wanted = {1, *bad[:_SAMPLE_LINES]} if bad else {1, 2, 3}
    with suppress(DataError, OSError):
        for number, line in enumerate(islice(_lines(file_load), max(wanted)), 1):
            if b"\0" in line or line.startswith((b"PK\x03", b"PAR1")):
                return
            if number in wanted:
                yield f"{number:>6}  {printable(line.decode(errors='replace').rstrip())[:_SAMPLE_WIDTH]}"


def _lines(file_load: FileLoad) -> Iterator[bytes]:
    """Only the start of each."""
    start = b""
    for block in file_load.content.utf8_blocks(file_load.layout.encoding):
        *whole, start = (start + block).split(b"\n")
        yield from (line[: _SAMPLE_WIDTH * 4] for line in whole)
        start = start[: _SAMPLE_WIDTH * 4]
    yield from [start] if start else ()


def _definition(session: Session, feed: Feed) -> str:
    table = session.project.table(feed)
    fields = feed.layout.controlfile.columns if feed.layout.controlfile else ()
    rules = {
        f.name: ";".join([*(["required"] if not f.nullable else []), *(rule.text for rule in f.rules)]) for f in fields
    }
    columns = session.engine.state(table).columns
    lines = [
        f"  {quote(name)} {type}{',' if at < len(columns) else ''}" + (f"  -- {rules[name]}" if rules.get(name) else "")
        for at, (name, type) in enumerate(columns, 1)
    ]
    return "\n".join(map(printable, [f"CREATE TABLE {qualified(table)} (", *lines, ");"]))


def _replies(
    session: Session, sharing: Sequence[FileLoad], waits: Mapping[str, list[Wait]]
) -> Iterator[PendingAction[Reply]]:
    """One reply for each place that the file's feeds answer to. It speaks for all the feeds that share the file."""
    project, results = session.project, [file_load.result for file_load in sharing]
    errors = sorted((error for result in results for error in result.errors), key=lambda error: error.line or 0)
    verdict = {
        "status": "fail" if any(result.status == "failed" for result in results) else "pass",
        "duplicate": all(result.status == "duplicate" for result in results),
        **{name: sum(getattr(result, name) for result in results) for name in ("rows", "rejected", "error_count")},
        "errors": masked([reply_error(error) for error in errors[:_QUOTED_ERRORS]], session.report.mask),
    }
    answering: dict[object, FileLoad] = {}
    for file_load in sorted(sharing, key=lambda file_load: not file_load.result.error_count):
        if (operations := file_load.feed.operations).reply:
            answering.setdefault((operations.reply, operations.reply_template), file_load)
    for file_load in answering.values():
        feed, file = file_load.feed, file_load.result.file
        spool = folder_of(project, feed) if file_load.incoming.retried else file_load.path.parent
        ids = MessageSpool(spool, feed).answer_ids([file]) if kind_of(feed) == "queue" else {}
        fields = {"id": ids.get(file, file), "feed": feed.name, "file": file, "file_id": file_load.result.file_id}
        key = _key(sharing[0]) + (f" {feed.name}" if len(answering) > 1 else "")
        awaited = [wait for sharer in sharing for wait in waits[sharer.feed.name]]
        yield PendingAction(feed.name, Reply(key, fields | verdict), _in_order(session, awaited))


def _in_order(session: Session, waits: list[Wait]) -> list[Wait]:
    order = session.project.graph.order
    return sorted(set(waits), key=lambda wait: (order.index(wait.node) if wait.node in order else 0, wait.target))
