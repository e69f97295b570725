"""Moving a file to the archive or the fail folder once it has its verdict."""

import filecmp
import shlex
from pathlib import Path

from eltkit.flow.admission import Attempt
from eltkit.history.file_report import describe_errors
from eltkit.inboxes import folders
from eltkit.project.feeds import Feed
from eltkit.project.routing import rejects_name
from eltkit.project.text import shown
from eltkit.results import FileResult


def keep_rejects(attempt: Attempt, feed: Feed, root: Path) -> None:
    """Call it before the commit: after a crash, the file is a duplicate and is not read again."""
    path = root / feed.fail / rejects_name(attempt.path.name)
    fresh = path.with_name(f".{path.name}.part")
    with folders.writing(fresh) as out:
        attempt.reader.excerpt(attempt.content, feed.layout, set(attempt.findings.bad_lines), out)
    if path.exists() and filecmp.cmp(path, fresh, shallow=False):
        fresh.unlink()
    else:
        folders.set_aside(fresh, path)
    result = attempt.conclude()
    result.rejects = shown(path, root)
    result.next_step = f"Correct them in {result.rejects}, then: {_retry(path.name)}"
    _write_report(result, path)


def file_away(attempt: Attempt, feed: Feed, root: Path) -> None:
    result, source = attempt.result, attempt.path
    if attempt.content.changed:
        # Another delivery has taken its name. That one gets its own verdict next time.
        return
    if result.status == "failed":
        path = source if attempt.arrival.retried else root / feed.fail / source.name
        retry = _retry(source.name)
        mend = f"Correct it in {shown(path.parent, root)}, then: {retry}"
        result.next_step = (
            f"It is in {shown(path.parent, root)}. To load it: {retry} --force" if attempt.out_of_turn else mend
        )
        if path != source:
            folders.make_room(path)
        # The report first, so that no failed file ever lies there without one.
        _write_report(result, path)
        folders.set_aside(source, path)
    else:
        path = folders.archive(source, root / feed.archive, compress=feed.compress and not attempt.content.packed)
        if attempt.arrival.retried or attempt.joins:
            _clear_report(root / feed.fail / source.name)
    result.path = shown(path, root)


def _clear_report(failed: Path) -> None:
    if not failed.exists():
        folders.report_of(failed).unlink(missing_ok=True)


def _retry(name: str) -> str:
    return f"eltkit retry {shlex.quote(f'./{name}' if name.startswith('-') else name)}"


def _write_report(result: FileResult, beside: Path) -> None:
    with folders.writing(folders.report_of(beside)) as out:
        out.write(f"{describe_errors(result)}\n".encode())
