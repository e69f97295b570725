"""Which file last spoke for each key, kept only while a failed file may come back to its place in line.

`file_id` in the table can't tell: a row that a later file merely confirmed keeps its earlier one.
"""

from collections.abc import Collection

from eltkit.engine.changes import side_table
from eltkit.engine.keys import spelt
from eltkit.engine.table import Table
from eltkit.project.names import FILE_ID
from eltkit.sql import strategies
from eltkit.sql.staging import Staged
from eltkit.sql.text import among, listed, qualified, same_key


def remember(table: Table, staged: Staged, *, in_turn: bool) -> None:
    """A file that is `in_turn` is later than all that came before, whose entries for its keys can go."""
    seen = side_table("seen", table.name)
    keys = f"SELECT DISTINCT {listed(staged.key)}, {FILE_ID} FROM {table.load_of(staged).rows}"
    if not table.engine.kind(seen):
        table.engine.create(seen, "TABLE", f"AS {keys}")
        return
    if in_turn:
        table.engine.execute(f"DELETE FROM {qualified(seen)} t USING ({keys}) s WHERE {same_key(staged.key)}")
    table.engine.execute(f"INSERT INTO {qualified(seen)} BY NAME {keys}")


def forget(table: Table) -> None:
    table.engine.drop(side_table("seen", table.name))


def first_undone(table: Table, staged: Staged, later_ids: Collection[int]) -> tuple[str, int] | None:
    """A key whose row the staged file would overwrite though a later file spoke for it, and that file's id."""
    if not table.engine.kind(seen := side_table("seen", table.name)):
        return None
    later = f"FROM {qualified(seen)} WHERE {among(FILE_ID, later_ids)}"
    found = table.engine.rows(strategies.undone_keys(table.load_of(staged), later))
    return (spelt(staged.key, found[0][0]), found[0][1]) if found else None
