"""Mended records of a file of changes. They apply after the rest of their file, and must not undo its later lines."""

from collections.abc import Sequence

from eltkit.engine.key_index import KeyIndex
from eltkit.engine.keys import spelt
from eltkit.engine.receipts import Receipt
from eltkit.engine.table import Table
from eltkit.errors import DataError, ReplayError, plural
from eltkit.load.file_load import FileLoad
from eltkit.load.replay import Replay
from eltkit.readers.base import NEXT_RECORD
from eltkit.session import Session
from eltkit.sql.checks import LINE
from eltkit.sql.staging import STAGED, Staged
from eltkit.sql.text import each_of, listed, quote, same_key

_MENDED, _LOADED = 'temp."#mended"', 'temp."#loaded"'
_ADVICE = (
    "If these rows are no longer needed, dismiss them. To have them in their turn, unload the file and send it again "
    "whole. To apply them after it, retry them with --force."
)


def keep_in_turn(session: Session, file_load: FileLoad, original: Receipt, table: Table, staged: Staged) -> None:
    """Leave out the staged records that a later line has overwritten. Raises DataError where that is not enough.

    A mended record stands for the line that was set aside at its position, if the counts of the two agree.
    """
    replay, engine, index = Replay(session, file_load.feed), table.engine, KeyIndex(table)
    loaded = [load for load in replay.receipts.live() if load.file_id == original.file_id]
    index.choose_rows(table.load_of(staged).rows)
    if not index.sharing(loaded):
        return
    lines = [line for (line,) in engine.rows(f"SELECT {LINE} FROM {STAGED}")] + list(file_load.findings.bad_lines)
    lines, were = sorted(lines), sorted(original.set_aside or ())
    _read_keys(replay, table, staged, loaded)
    last = max(*lines, *were, engine.value(f"SELECT max({LINE}) FROM {_LOADED}") or 0, 0)
    traced = len(loaded) == 1 and len(lines) == len(were) and min(lines, default=1) > 0 and last < NEXT_RECORD
    rivals, mended = same_key(staged.key), STAGED
    if traced:
        origins = f'(SELECT {each_of(lines)} AS {LINE}, {each_of(were)} AS "#was")'
        mended = f"(FROM {STAGED} JOIN {origins} USING ({LINE}))"
        # Line 0 is that of a row which a hook has added, after all the others.
        rivals += f' AND (t.{LINE} > s."#was" OR t.{LINE} = 0)'
    rivals += f' AND coalesce({staged.moment("s")} = t."#moment", true)'
    key = ", ".join(f"s.{quote(name)}::VARCHAR" for name in staged.key)
    # Only a key's last line for each time can come after a mended one. So a key that repeats costs no more than others.
    latest = f"""(SELECT {listed(staged.key)}, "#moment", if(bool_or({LINE} = 0), 0, max({LINE})) AS {LINE}
  FROM {_LOADED} GROUP BY ALL)"""
    overtaken = engine.rows(f"SELECT {LINE}, [{key}] FROM {mended} s SEMI JOIN {latest} t ON {rivals} ORDER BY 1")
    if not overtaken:
        return
    if not traced or staged.strategy.mode == "scd2" or staged.strategy.updated_at:
        raise DataError(
            f"{original.file}, which these rows belong to, has a record of {spelt(staged.key, overtaken[0][1])} that "
            f"{'comes' if traced else 'may come'} after theirs, and is applied already.",
            advice=_ADVICE,
        )
    file_load.left_out, file_load.fingerprint = [*file_load.held_back, *(line for line, _ in overtaken)], None
    engine.execute(f"DELETE FROM {STAGED} WHERE {LINE} IN (SELECT {each_of(file_load.left_out)})")
    file_load.findings.warn(
        f"passed over {plural(len(overtaken), 'row')} that later lines of {original.file} overwrite"
    )


def _read_keys(replay: Replay, table: Table, staged: Staged, loads: Sequence[Receipt]) -> None:
    """Fill _LOADED with the key, time and line of each record of the loads. STAGED is left as it was."""
    engine, scratch = replay.engine, replay.scratch_table()
    columns = f'{listed(staged.key)}, {staged.moment()} AS "#moment", {LINE}'
    engine.execute(
        f"CREATE OR REPLACE TEMP TABLE {_MENDED} AS FROM {STAGED}",
        f"CREATE OR REPLACE TEMP TABLE {_LOADED} AS SELECT {columns} FROM {STAGED} LIMIT 0",
    )
    scratch.conform(table.columns, declared=True)
    try:
        paths = replay.reader.locate(loads)
        for load in loads:
            for _, read in replay.reader.read(scratch, [load], paths):
                if read:
                    engine.execute(f"INSERT INTO {_LOADED} SELECT {columns} FROM {STAGED}")
    except ReplayError as error:
        raise DataError(
            f"their file has some of their keys, and can't be read: {error.cause}", advice=_ADVICE
        ) from None
    replay.discard(scratch)
    engine.execute(f"CREATE OR REPLACE TEMP TABLE {STAGED} AS FROM {_MENDED}", f"DROP TABLE {_MENDED}")
