"""The change log: which keys each version of a table touched, kept until every follower has that version.

An entry has the table's columns, of which usually only the key is filled, and an operation:
`gone` (rows under the key were removed), `written` (rows under it were added), `row` (just this row was added).
In a table with no key, `gone` stands for just that row.
"""

from collections.abc import Collection
from dataclasses import dataclass

from eltkit.engine.engine import Engine
from eltkit.engine.migrations import SCHEMA
from eltkit.engine.state import ConsumerOffset, TableState
from eltkit.project.names import FILE_ID, TableName
from eltkit.sql.text import all_of, listed, qualified, quote

_SMALL_LOG, _LARGE_TABLE = 10_000, 1_000_000


def side_table(kind: str, table: TableName) -> TableName:
    return TableName(SCHEMA, f"{kind}:{table.id}")


def watermark_tables(table: TableName, feed: str) -> list[TableName]:
    """Those of a database feed: its watermark, the rows at its edge, and the value that may come next."""
    return [side_table(kind, TableName(table.id, feed)) for kind in ("cursor", "edge", "candidate")]


@dataclass(frozen=True)
class Delta:
    """Queries that take a copy of a table from some version to the present one.

    Delete the keys in `gone`, then write `rows`. `withdrawn` has the whole rows that went, for a detailed follower.
    """

    rows: str
    gone: str | None
    withdrawn: str | None


def _has_file_ids(state: TableState) -> bool:
    """Whether each row has a key of its own, and the id of its file beside that."""
    return state.unique and FILE_ID in state.shape.get("own", ()) and FILE_ID not in state.key


class ChangeLog:
    """One table's versions, and the log of the keys that each has touched."""

    def __init__(self, engine: Engine, table: TableName) -> None:
        self.engine, self.table = engine, table
        self.name = side_table("log", table)
        self.log = qualified(self.name)

    @property
    def _state(self) -> TableState:
        return self.engine.state(self.table, change=True)

    def begin_version(self) -> None:
        """Start a version whose changes will be logged, if anything follows the table."""
        state = self._state
        if self.engine.kind(self.name) and not self._indispensable:
            # Past this size, comparing the whole table is as cheap as following the log.
            most = f"greatest({_SMALL_LOG}, (SELECT count(*) FROM {qualified(self.table)}))"
            if self.engine.value(f"SELECT count(*) > {most} FROM {self.log}"):
                self.clear()
        state.advance()
        if not state.followers:
            self.clear()

    def begin_afresh(self) -> None:
        """Start a version that followers must take whole."""
        self._state.advance()
        self.clear()

    def discard(self) -> None:
        """Drop the entries, unless a follower can't do without them. Any other is then matched with the whole table."""
        if self.engine.kind(self.name) and not self._indispensable:
            self.clear()

    def clear(self) -> None:
        """Drop the entries. A follower that lacks any version must then take the table whole."""
        self._state.floor = self._state.version
        self.engine.drop(self.name)

    @property
    def _detailed(self) -> bool:
        return any(follower.detailed for follower in self._state.followers.values())

    @property
    def _indispensable(self) -> bool:
        return any(follower.detailed and not follower.optional for follower in self._state.followers.values())

    def record(self, operation: str, rows: str) -> None:
        """`rows` is a query with the table's columns."""
        state = self._state
        if operation == "gone" and self._detailed and not self._indispensable and self._is_much(rows):
            self.dismiss_optional()
        if state.floor == state.version:
            return
        if not self.engine.kind(self.name):
            shape = f"""AS SELECT *, 0::BIGINT AS "#version", '' AS "#operation" FROM {qualified(self.table)} LIMIT 0"""
            self.engine.create(self.name, "TABLE", shape)
        whole = operation == "row" or (operation == "gone" and (self._detailed or not state.key))
        columns = "*" if whole else ("" if state.unique else "DISTINCT ") + listed(state.key)
        columns += f", {FILE_ID}" if operation == "written" and _has_file_ids(state) else ""
        marks = f"""{state.version} AS "#version", '{operation}' AS "#operation\""""
        self.engine.execute(f"INSERT INTO {self.log} BY NAME SELECT {columns}, {marks} FROM ({rows})")

    def _is_much(self, rows: str) -> bool:
        """Whether to log these rows whole would cost more than any follower could gain by it."""
        count = self.engine.value(f"SELECT count(*) FROM ({rows})")
        return bool(
            count > _SMALL_LOG and 4 * count > self.engine.value(f"SELECT count(*) FROM {qualified(self.table)}")
        )

    def follow(self, name: str, follower: ConsumerOffset) -> None:
        """Note how far a follower has come, and drop the entries that all have passed."""
        self._state.followers[name] = follower
        self._trim(self._state.floor)

    def unfollow(self, names: Collection[str]) -> None:
        """Keep no more entries for these followers."""
        for name in names:
            del self._state.followers[name]
        if names:
            self._trim(self._state.version)

    def dismiss_optional(self) -> None:
        """Have the followers to which the log is optional read the whole table, since it will lack what they need."""
        self.unfollow([name for name, follower in self._state.followers.items() if follower.optional])

    def _trim(self, unneeded: int) -> None:
        """Drop the entries that every follower has passed or, if none can use the log, those up to `unneeded`."""
        state = self._state
        needed = [other.version for other in state.followers.values() if other.version >= state.floor]
        if (floor := min(needed, default=unneeded)) == state.version:
            self.clear()
        elif floor > state.floor:
            state.floor = floor
            if self.engine.kind(self.name):
                self.engine.execute(f'DELETE FROM {self.log} WHERE "#version" <= {floor}')

    def _holding(self, entries: str, touched: str) -> str:
        """The table or, if it is large, the rows of the files that are known to have every key of these entries.

        Keys that come in no order are all over a table's blocks, but a file's rows lie together.
        """
        state, table = self.engine.state(self.table), qualified(self.table)
        if not _has_file_ids(state) or self.engine.value(f"SELECT count(*) FROM {table}") < _LARGE_TABLE:
            return table
        counted = f"SELECT min({FILE_ID}) FILTER (\"#operation\" = 'written'), count(DISTINCT ({listed(state.key)}))"
        first, keys = self.engine.rows(f"{counted} FROM {entries}")[0]
        later = f"(FROM {table} WHERE {FILE_ID} >= {first or 0})"
        return (
            later
            if first and self.engine.value(f"SELECT count(*) FROM {later} t SEMI JOIN {touched}") == keys
            else table
        )

    def since(self, version: int) -> Delta | None:
        """None if the log doesn't go back that far."""
        state, table = self.engine.state(self.table), qualified(self.table)
        # A table with no key has none by which to name the rows that a replace took out. See `row_changes`.
        if version < state.floor or (not state.key and state.replaced > version):
            return None
        if not self.engine.kind(self.name):
            return Delta(f"FROM {table} LIMIT 0", None, None)
        entries = f'(FROM {self.log} WHERE "#version" > {version})'
        columns = listed(name for name, _ in state.columns)
        added = f"""SELECT {columns} FROM (FROM {entries} WHERE "#operation" = 'row') t"""
        if not state.key:
            return Delta(added, None, None)
        key, sign = listed(state.key), "=" if state.unique else "IS NOT DISTINCT FROM"
        same = all_of(f"s.{quote(name)} {sign} t.{quote(name)}" for name in state.key)
        touched = f"""(FROM {entries} WHERE "#operation" <> 'row') s ON {same}"""
        rows = f"SELECT {columns} FROM {self._holding(entries, touched)} t SEMI JOIN {touched}"
        # A key whose first entry is `written` was never in the copy.
        first = """min("#version") FILTER ("#operation" = 'gone')"""
        removed = f"""(
  SELECT {key}, {first} AS "#first" FROM {entries} GROUP BY ALL
  HAVING "#first" <= coalesce(min("#version") FILTER ("#operation" = 'written'), "#first")
)"""
        went, is_one_version = f"""FROM {entries} WHERE "#operation" = 'gone'""", state.version == version + 1
        # Within one version, every key that went is among the removed.
        if not self.engine.value(f"SELECT count(*) {went}") or not (
            is_one_version or self.engine.rows(f"FROM {removed} LIMIT 1")
        ):
            return Delta(rows if state.unique else f"{rows} UNION ALL {added} ANTI JOIN {touched}", None, None)
        before = (
            f"SELECT {listed((name for name, _ in state.columns), 't')} FROM {entries} t JOIN {removed} s ON {same}"
        )
        withdrawn = (
            f"""{before} AND t."#operation" = 'gone' AND t."#version" = s."#first" """
            f"""EXCEPT ALL {before} AND t."#operation" = 'row' AND t."#version" < s."#first\""""
        )
        if state.unique:
            # Only the table can say which keys are back: a hook's DELETE of a key that is due anyhow is not logged.
            keys = f"(SELECT DISTINCT {key} {went})" if is_one_version else removed
            return Delta(rows, f"SELECT {key} FROM {keys} s ANTI JOIN {table} t ON {same}", withdrawn)
        return Delta(f"{rows} UNION ALL {added} ANTI JOIN {touched}", f"SELECT {key} FROM {removed}", withdrawn)
