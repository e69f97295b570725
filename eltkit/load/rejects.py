"""Checking rows that were set aside, and have been mended, together with the rows of their file that are in already."""

from collections.abc import Sequence

from eltkit.engine.key_index import KeyIndex
from eltkit.engine.keys import spelt
from eltkit.engine.receipts import Receipt, Receipts
from eltkit.engine.table import Table
from eltkit.errors import DataError, plural
from eltkit.load.file_load import FileLoad
from eltkit.project.names import FILE_ID
from eltkit.project.routing import unpacked
from eltkit.session import Session
from eltkit.sql.exact import differs
from eltkit.sql.staging import Staged
from eltkit.sql.text import among, quote, same_key


def hold_back(file_loads: Sequence[FileLoad]) -> bool:
    """Have the feeds that share one file all set aside a record that any of them does. Returns whether that is news."""
    bad, is_news = {line for own in file_loads for line in own.findings.bad_lines}, False
    # To a feed whose files are the whole truth, a record that is held back would count as deleted.
    for own in (own for own in file_loads if own.result.status == "loaded" and not own.feed.strategy.deletes):
        share = own.router and own.router.share(own.feed.name)
        others = bad.difference(own.findings.bad_lines, own.left_out)
        if taken := [line for line in others if not share or line in share.taken]:
            own.held_back, is_news = sorted([*own.held_back, *taken]), True
    return is_news


def accepted_rows(table: Table, receipts: Receipts, original: Receipt) -> str:
    """A query for the stored rows that the file brought, or that it confirmed under their key."""
    confirmed = KeyIndex(table).of_file(original.file_id)
    if table.strategy.mode == "scd2":
        confirmed += f" AND {quote(table.strategy.scd_columns.is_current)}"
    later = [own.file_id for own in receipts.live() if own.place > original.place]
    own = f"{FILE_ID} = {original.file_id} OR ({confirmed} AND ({among(FILE_ID, later)}) IS NOT TRUE)"
    return f"FROM {table.sql} WHERE {own}"


def check_with_file(
    session: Session, file_load: FileLoad, table: Table, receipts: Receipts, staged: Staged | None, scan_id: int
) -> None:
    """Raise DataError unless the rows can join their file. Those without a key are in the table under `scan_id`."""
    if file_load.decision.joins and not file_load.incoming.force:
        try:
            if staged and staged.strategy.deleted_when:
                from eltkit.load.mended_changes import keep_in_turn

                keep_in_turn(session, file_load, file_load.decision.joins, table, staged)
            elif staged:
                _check_keys(file_load.decision.joins, table, receipts, staged)
            else:
                _check_overlap(file_load, file_load.decision.joins, table, receipts, scan_id)
        except DataError:
            file_load.needs_force = True
            raise


def _check_keys(original: Receipt, table: Table, receipts: Receipts, staged: Staged) -> None:
    """Two different rows with one key would have failed the file, had they been read together."""
    load, strategy = table.load_of(staged), staged.strategy
    stored = accepted_rows(table, receipts, original)
    if strategy.mode == "scd2" and strategy.updated_at:
        stored += f' UNION ALL BY NAME FROM {load.observations} WHERE {FILE_ID} = {original.file_id} AND "#step" = 0'
    same = f"{same_key(staged.key)} AND {load.moment('s')} = {load.moment('t')}"
    key = ", ".join(f"s.{quote(name)}::VARCHAR" for name in staged.key)
    rival = f"SELECT [{key}] FROM {load.rows} s JOIN ({stored}) t ON {same} WHERE {differs(load.compared)} LIMIT 1"
    for (values,) in table.engine.rows(rival):
        raise DataError(
            f"duplicate key: {original.file}, which these rows belong to, has {spelt(staged.key, values)} too, "
            "with other values.",
            advice="Correct the key or, if this row is the right one, retry it with --force.",
        )


def _check_overlap(file_load: FileLoad, original: Receipt, table: Table, receipts: Receipts, scan_id: int) -> None:
    """A whole corrected file, put in the place of its rejects, would add its good rows a second time."""
    expected = receipts.count_set_aside(original, unpacked(file_load.result.file))
    old, new = (
        f"SELECT * EXCLUDE ({FILE_ID}) FROM {table.sql} WHERE {FILE_ID} = {id}" for id in (original.file_id, scan_id)
    )
    if file_load.rows > expected:
        cause = f"it has {plural(file_load.rows, 'row')}, and only {expected:,} were set aside from {original.file}."
    elif table.engine.value(f"SELECT EXISTS ({old}) AND NOT EXISTS ({old} EXCEPT ALL {new})"):
        cause = f"it repeats all the rows that are loaded from {original.file}."
    else:
        return
    advice = (
        "Keep just the rows that were set aside. To load a whole corrected file, unload the first and send it under "
        "its own name. If all these rows are new, retry it with --force."
    )
    raise DataError(cause, advice=advice)
