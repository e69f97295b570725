"""Checks that an edit of a feed's rules reaches its old rows only by a `reload`, and then reaches them all."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from eltkit.engine.differences import difference
from eltkit.engine.key_index import KeyIndex
from eltkit.engine.receipts import Receipt
from eltkit.engine.table import Table
from eltkit.errors import NeedsReloadError, ReplayError
from eltkit.load.candidates import Candidates
from eltkit.load.feed_tables import reading_digest
from eltkit.load.periods import are_all_of, note_period
from eltkit.project.names import FILE_ID
from eltkit.results import Difference
from eltkit.sql.text import among, listed, quote, same_key

_OTHER_ROWS = "today's rules or hooks read its files otherwise than they were stored, so some old rows would change."


def has_new_rules(replay: Candidates) -> bool:
    """Whether some stored rows may have been read by other rules than today's."""
    return replay.engine.state(replay.table.name).load.read_by != reading_digest(replay.session.project, replay.feed)


def require_same_reading(
    replay: Candidates, earlier: Sequence[Receipt], gone: Collection[int], only: str | None, *, force: bool
) -> bool:
    """Refuse unless the `earlier` loads still give the stored rows. Those whose ids are `gone` are to be taken out.

    Returns whether `only` the chosen keys may be replayed. If not, `force` has asked for today's rules on all rows.
    """
    differs = _differs(replay, earlier)
    if differs is False:
        require_same_routing(replay)
        digest = reading_digest(replay.session.project, replay.feed)
        replay.engine.state(replay.table.name, change=True).load.read_by = digest
        note_period(replay.receipts, replay.strategy, anew=True)
    elif differs is None and only:
        # The file that is being taken out may be the very one that is lost, or that breaks the rules.
        others = [load for load in earlier if load.file_id not in gone]
        if gone and _differs(replay, others, compared=f"NOT {only}"):
            if not force:
                raise ReplayError(_OTHER_ROWS, advice="If they all should, add --force.")
            return False
        differs = _differs(replay, KeyIndex(replay.table).sharing(earlier), only, compared=only)
    if differs:
        raise NeedsReloadError(_OTHER_ROWS, advice=f"If they all should, first run: {_reloading(replay)}")
    return True


def _reloading(replay: Candidates) -> str:
    return f"eltkit reload --select {' '.join(replay.feed.sharers or [replay.feed.name])}"


def require_nothing_unread(replay: Candidates, loads: Sequence[Receipt], names: Sequence[str]) -> None:
    """For a replay by today's rules: refuse if it finds values of these newer fields in the older files."""
    if _differs(replay, loads, names=names):
        raise NeedsReloadError(
            f"some files were loaded without {' and '.join(names)}, so the condition would miss their records.",
            advice=f"Name other columns, or first run: {_reloading(replay)}",
        )


def _differs(
    replay: Candidates,
    loads: Sequence[Receipt],
    only: str | None = None,
    compared: str = "true",
    names: Sequence[str] = (),
) -> bool | None:
    """Whether the loads give other `compared` rows than are stored, or None if they can't all be read.

    With `names`, only those columns count.
    """
    trial, state, differs = replay.candidate(), replay.engine.state(replay.table.name), None
    with suppress(ReplayError):
        replay.fill(trial, loads, only)
        read = set(dict(trial.columns)).difference(replay.unread_columns)
        if replay.strategy.mode == "scd2" and not are_all_of(state.load.periods, replay.strategy):
            # Another mode may close the same versions at other times.
            history = replay.strategy.scd_columns
            read = (read | {history.valid_from, history.valid_to, history.is_current}) - {history.scd_id}
        columns = listed(names or [name for name, _ in state.columns if name in read])
        old, new = (f"(SELECT {columns} FROM {own.sql} WHERE {compared})" for own in (replay.table, trial))
        differs = bool(columns) and difference(replay.engine, old, new, ()) != Difference()
    replay.discard(trial)
    return differs


def require_same_routing(replay: Candidates) -> None:
    """Call it once files have been read. A record that now belongs to another feed would be in neither table."""
    if replay.reader.rerouted:
        raise NeedsReloadError(
            f"today's when gives it other records of {replay.reader.rerouted} than it loaded.",
            advice=f"If that is right, first run: {_reloading(replay)}",
        )


def require_whole_files(replay: Candidates, loads: Sequence[Receipt]) -> None:
    """A file that only added to the table must not come to stand for all of it, now that the feed's files do."""
    partial_to = replay.engine.state(replay.table.name).load.partial_to
    if replay.strategy.deletes and loads[1:] and loads[-1].file_id <= partial_to:
        raise ReplayError(
            f"{loads[-1].file} was loaded in another mode, and would now be taken for the whole table.",
            advice="Put that mode back, reload the feed, and try again. If the file is the whole table, add --force.",
        )


def require_readable_values(replay: Candidates, candidate: Table, gone: Collection[int]) -> None:
    """A column that no replay reads any more can't lose the values of the files that are `gone`, or get others back."""
    state = replay.engine.state(replay.table.name)
    if not gone or not state.unique or replay.strategy.mode == "scd2" or not candidate.columns:
        return
    staying = f"FROM {replay.table.sql} t SEMI JOIN {candidate.sql} s ON {same_key(state.key)}"
    returning = f"FROM {candidate.sql} t ANTI JOIN {replay.table.sql} s ON {same_key(state.key)}"
    for name in replay.unread_columns:
        since = (state.load.unread_from or {}).get(name)
        is_old = f"{FILE_ID} < {since}" if since else "true"
        writers = [file_id for file_id in gone if not since or file_id < since]
        written = f"{quote(name)} NOTNULL AND ({among(FILE_ID, writers)} OR NOT {is_old})" if writers else "false"
        if replay.engine.value(f"SELECT EXISTS ({staying} WHERE {written}) OR EXISTS ({returning} WHERE {is_old})"):
            raise ReplayError(
                f"{name} has left the controlfile, so its values can't be put back as they were before the file.",
                advice="Put it back as a nullable field, or add --force to leave them. To drop it, first run: "
                + _reloading(replay),
            )
