"""Answering a file's sender, once each target has committed or refused."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from eltkit.engine.dues import Due, clear_dues, unloaded_among
from eltkit.flow.loading.feed_tables import awaits_first_file
from eltkit.flow.session import Session, recording
from eltkit.history.outbox import Letter, Mailing, Outbox
from eltkit.history.standings import confirmed_versions
from eltkit.project.feeds import Feed
from eltkit.project.templates import Shape, read_shape


def answer(session: Session, dues: Sequence[Due]) -> None:
    """A refused file stays owed: if the target takes it later, a pass follows the fail."""
    project = session.project
    mailings, settled = list[Mailing](), list[Due]()

    @cache
    def shape(name: str) -> Shape:
        return read_shape(project.feeds[name].operations.reply_template, project.root, project.feeds[name].place)

    for name in dict.fromkeys(due.feed for due in dues):
        feed, own = project.feeds.get(name), [due for due in dues if due.feed == name]
        if not feed or not (to := feed.operations.reply):
            settled += own
            continue
        ids = [due.details["fields"]["file_id"] or 0 for due in own]
        withdrawn = unloaded_among(session.engine, ids)
        with recording(session.report):
            for due in own:
                fields, final = _verdict(session, feed, due.details, withdrawn)
                mailings += [(_letter(due.details["key"], fields, shape(name)), [to])] if fields else []
                settled += [due] if final else []
    Outbox(session.journal).post(mailings)
    clear_dues(session.engine, settled)


def _verdict(
    session: Session, feed: Feed, details: dict[str, Any], withdrawn: set[int]
) -> tuple[dict[str, Any] | None, bool]:
    """The reply's fields, if it can be given now, and whether that is the last word."""
    fields, confirmed = details["fields"], confirmed_versions(session.journal, feed.name)
    if fields["status"] == "fail" or awaits_first_file(session, feed):
        return fields, True
    if fields["file_id"] in withdrawn:
        return _failing(fields, "it was unloaded before it reached the target."), True
    named = [name for name in details["targets"] if name in session.project.profile.outputs]
    lacking = [name for name in named if confirmed.get(name, 0) < details["version"]]
    for table in session.report.published:
        blamed = table.refused and table.file_id in (None, fields["file_id"])
        if blamed and table.table == feed.table and table.target in lacking:
            # The advice that follows is for the operator.
            cause = (table.message or "").partition(" To allow it,")[0]
            return _failing(fields, f"{table.target} refused it: {cause}"), False
    return (None, False) if lacking else (fields, True)


def _failing(fields: dict[str, Any], message: str) -> dict[str, Any]:
    error = {"line": None, "field": None, "value": None, "message": message}
    return fields | {"status": "fail", "error_count": 1, "errors": [error]}


def _letter(key: str, fields: dict[str, Any], shape: Shape) -> Letter:
    headers = {"id": fields["id"], "type": shape.media_type, "charset": shape.charset}
    # File systems stop at 255 bytes.
    name = f"{fields['file'].encode()[:230].decode(errors='ignore')}.reply.{shape.extension}"
    return Letter(f"reply {fields['status']} {key}", name, shape.render("reply", fields), headers, is_reply=True)
