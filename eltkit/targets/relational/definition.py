"""Creating a table, and keeping its columns, index and grants in step. Nothing is ever dropped or narrowed."""

import copy
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import cast

from eltkit.errors import PassingError
from eltkit.project.names import TableName
from eltkit.sql.text import quote
from eltkit.sql.types import INTEGERS, TEXT, TIMESTAMPTZ, Column, decimal_digits, family, holds, widens
from eltkit.targets.base import Cursor, Delivery, Sent, TableRefusedError
from eltkit.targets.fitting import ColumnLimits, find_lossy_value, fitted
from eltkit.targets.relational.connection import Connection, ServerError, TableInfo
from eltkit.targets.relational.cursors import TableNotes, notes_of
from eltkit.targets.relational.dialect import Dialect, Size


class RespeltError(PassingError):
    """The stored rows of `table` are not spelt as the engine now spells them, so a delta is not enough."""

    def __init__(self, table: TableName, column: str) -> None:
        super().__init__(f"the column {column} of {table} has a new type, so all the rows must be sent again.")
        self.table = table


class Definition:
    """The definition of one delivery's table, which `define` creates or brings up to date. `notes` go in its cursor."""

    table: TableInfo

    def __init__(self, connection: Connection, delivery: Delivery, *, reserved: bool = False) -> None:
        """`reserved` says that an empty table with no cursor is what a publish left when it failed."""
        self.connection, self.dialect, self.delivery = connection, connection.dialect, delivery
        self.name = TableName(connection.schema(delivery.table.schema), self.dialect.fold(delivery.table.name))
        self.found, after = connection.find_table(self.name), delivery.after
        self.has_rows = self.found is not None and connection.has_rows(self.found.name)
        if self.has_rows and (delivery.found_empty or not after) and not delivery.adopt:
            raise PassingError(f"rows were added to {self.name} meanwhile.")
        first_notes = TableNotes(own=not self.found or reserved, types={})
        self.notes = copy.deepcopy(notes_of(after)) if after and self.found else first_notes
        self.granted = after.grants if after and self.found else {}
        adopted = bool(delivery.adopt or (after and after.adopted))
        self.sent = Sent(adopted=self.has_rows and delivery.scope != "replace" and adopted)

        # The table's columns that the engine's table has lost since the last publish.
        self.lost: list[str] = []

    @property
    def cursor(self) -> Cursor:
        delivery, notes = self.delivery, cast(TableNotes, self.delivery.noted(self.notes))
        return Cursor(delivery.version, delivery.token, self.sent.adopted, delivery.grants, notes)

    @cached_property
    def sizes(self) -> Mapping[str, Size]:
        return measure(self.dialect, self.delivery)

    @property
    def sql(self) -> str:
        return self.dialect.qualified((self.found or self.table).name)

    def define(self) -> None:
        self._check_names()
        self.table = self.found or self._create()
        self._evolve()
        stale = self.notes.get("index")
        if stale and stale != self.index and self.has_index(stale):
            self.connection.execute(self._dropping(stale))
        self.notes["index"] = self.index

    def _check_names(self) -> None:
        folded: dict[str, str] = {}
        for name, _ in self.delivery.columns:
            if (other := folded.setdefault(self.dialect.fold(name), name)) != name:
                raise TableRefusedError(f'{self.dialect.title} would give "{other}" and "{name}" one name. Rename one.')
        self.delivery.check_names()

    def _new_column(self, column: Column) -> tuple[str, str]:
        self.dialect.check_name(column.name)
        return self.dialect.fold(column.name), self.dialect.column_type_for(column.type, self.sizes.get(column.name))

    def _create(self) -> TableInfo:
        dialect, types = self.dialect, dict(map(self._new_column, self.delivery.columns))
        columns = ", ".join(f"{dialect.quote(name)} {type}" for name, type in types.items())
        options = dialect.table_options(self.delivery)
        self.connection.execute(f"CREATE TABLE {dialect.qualified(self.name)} ({columns}){options}")
        made = self.connection.find_table(self.name) if dialect.tells_tables_apart else None
        return TableInfo(self.name, types, [], made.identity if made else None)

    def _evolve(self) -> None:
        """Add and retype columns to match the engine's. A column whose type a DBA has changed is left."""
        dialect, table, before = self.dialect, self.table, dict(self.notes["types"])
        lost, types = set(self.notes.get("lost", ())), self.notes["types"]
        for name, type in self.delivery.columns:
            own, old = table.column(name), before.get(name.lower(), type)
            if own is None:
                own, new = self._new_column(Column(name, type))
                self._add_column(own, new)
            elif before and name.lower() not in before:
                self._take_column(own, lost=name.lower() in lost)
            was = table.columns[own]
            outdated = dialect.made_for(old, was) and not dialect.made_for(type, was)
            followed = not outdated or self._retype(Column(name, type), own, old)
            # A column of text takes the new type's spelling, even if it keeps its own type.
            if (old != type and self._follow_spelling(Column(name, type), own, old, was)) or followed:
                types[name.lower()] = type
        current = {name.lower() for name, _ in self.delivery.columns}
        for name in [name for name in before if name not in current]:
            del types[name]
            if own := table.column(name):
                lost.add(name)
            if own and not self.delivery.recovered:
                self.lost.append(own)
                self.sent.warnings.append(f"{table.name} keeps its column {name}, now empty: the engine has lost it")
        self.notes["lost"] = sorted(lost - current)

    def _follow_spelling(self, column: Column, own: str, old: str, was: str) -> bool:
        """Whether a wider type needs the stored rows sent again. Raises unless this delivery does that, and safely."""
        delivery, new = self.delivery, column.type
        if not self.has_rows or delivery.query or not widens(old, new):
            return False
        was_text, is_text = self._keeps_text(old, was), self._keeps_text(new, self.table.columns[own])
        in_key = delivery.unique and column.name in delivery.key
        # Each database has its own way to spell a zone.
        respelt = not _spelt_alike(old, new) if was_text else is_text and old == TIMESTAMPTZ
        # A key whose change to text was put off may have stored 007 as 7.
        if not (respelt or (in_key and is_text and not was_text)):
            return False
        if respelt and is_text and delivery.scope != "replace":
            self._check_rows_can_be_replaced(column, in_key=in_key)
        if delivery.scope == "delta" and "disturbed" not in self.notes:
            raise RespeltError(delivery.table, own)
        return True

    def _keeps_text(self, type: str, column_type: str) -> bool:
        mapping = self.dialect.mapping_for(type, column_type)
        return bool(mapping and mapping.limits.type == TEXT and not mapping.normalized)

    def _check_rows_can_be_replaced(self, column: Column, *, in_key: bool) -> None:
        """A row with no key, or whose key has a new spelling, can't be updated, only deleted and inserted."""
        delivery, table = self.delivery, self.table
        ours = {*self.notes["types"], *self.notes.get("lost", ()), *(name.lower() for name, _ in delivery.columns)}
        shared = table.referenced or any(name.lower() not in ours for name in table.columns)
        by_content = not (delivery.unique or delivery.from_files)
        if (shared and (in_key or not delivery.unique)) or (self.sent.adopted and (in_key or by_content)):
            raise TableRefusedError(
                f"it keeps {column.name} as text, and the engine's is now {column.type}, which is spelt differently. "
                "Its rows would have to be replaced, and it has adopted rows, columns of its own or a foreign key that "
                f"points at it. Save what you need, empty {self.sql}, and run again."
            )

    def _add_column(self, name: str, type: str) -> None:
        statement = self.dialect.add_column.format(table=self.sql, column=self.dialect.quote(name), type=type)
        try:
            self.connection.execute(statement)
        except ServerError as error:
            if error.kind != "denied":
                raise
            raise TableRefusedError(
                f"it lacks the column {name}, and the login may not add one. Have its owner run: {statement};"
            ) from None
        self.table.columns[name] = type

    def _take_column(self, name: str, *, lost: bool) -> None:
        """The engine has a new column, and the table has one of that name already: its DBA's, or one it once `lost`."""
        column, delivery = self.dialect.quote(name), self.delivery
        if not self.has_rows or delivery.adopt or (lost and delivery.scope != "delta"):
            return
        if lost:
            self.connection.execute(f"UPDATE {self.sql} SET {column} = NULL WHERE {column} IS NOT NULL")
        elif delivery.scope != "replace" and self.connection.rows(
            f"SELECT 1 FROM {self.sql} WHERE {column} IS NOT NULL {self.dialect.first_row}"
        ):
            renaming = self.dialect.renaming_column(self.sql, column, self.dialect.fold(f"{name}_own"))
            raise TableRefusedError(
                f"its own column {name} has values, and the engine's table now has a column of that name. "
                f"To keep both, run in the target: {renaming};"
            )

    def _retype(self, column: Column, own: str, old: str) -> bool:
        """Change a column's type, or return False. The old type then stays for as long as the values fit it."""
        delivery, dialect, new, present = self.delivery, self.dialect, column.type, self.table.columns[own]
        foreign_rows = bool(delivery.after and delivery.after.adopted)
        widening = widens(old, new) and (not foreign_rows or holds(new, old) or new == TEXT)
        # A feed's table that has been replayed comes whole, and every value of the column is then written again.
        refilled = delivery.scope == "whole" and delivery.from_files and not foreign_rows and not delivery.adopt
        # A later portion must not empty the column of the earlier ones, so the first can't put the change off.
        refilled &= not delivery.portion or delivery.portion.above is None
        if not widening and not (
            (refilled or delivery.scope == "replace") and self.notes["own"] and not holds(old, new)
        ):
            return False
        late = dialect.retypes_late and not delivery.query and (widening or not delivery.portion)
        alike, mapping = family(old) == family(new), dialect.mapping_for(new, present)
        if (
            late
            and alike
            and mapping
            and not find_lossy_value(delivery.rows, [(column, mapping.limits)], from_files=False)
        ):
            return False
        wanted = self._new_column(column)[1]
        statements = self._retyping(own, old, new, wanted, empty=not widening)
        if not statements and not alike and (widening or not refilled):
            remedy = dialect.remedy(self.sql, dialect.quote(own), present, new, self.sizes.get(column.name))
            raise TableRefusedError(
                f"the column {own} is {present}, and the engine's is now {new}. Run in the target: {remedy}; "
                "then run again, and eltkit verify --repair."
            )
        if statements and not widening and not refilled:
            self.sent.deleted += self.connection.execute(f"DELETE FROM {self.sql}")
        if done := bool(statements) and self.connection.attempt(partial(self._run, statements), "in use", "denied"):
            self.table.columns[own] = wanted
        return done

    def _retyping(self, own: str, old: str, new: str, column_type: str, *, empty: bool) -> list[str]:
        dialect, index = self.dialect, self.notes.get("index")
        statements = dialect.retyping(self.sql, dialect.quote(own), old, new, column_type, empty=empty)
        # The key's index is made again later. Others' foreign keys rely on it, and on the key's values.
        frees = dialect.index_stops_retyping and statements and not empty and not self.table.referenced
        if frees and index and own in map(self.table.column, self.delivery.key) and self.has_index(index):
            return [self._dropping(index), *statements]
        return statements

    def _dropping(self, index: str) -> str:
        qualified = self.dialect.qualified(TableName(self.name.schema, index))
        return self.dialect.drop_index.format(table=self.sql, name=self.dialect.quote(index), qualified=qualified)

    def _run(self, statements: Iterable[str]) -> None:
        for statement in statements:
            self.connection.execute(statement)

    def lengthen(self, *, by_swapping: bool = False) -> bool:
        """Make room for longer text, or return False. A DBA's table has the limits that its DBA gave it."""
        dialect, table, done = self.dialect, self.found, True
        if not (table and self.notes["own"]):
            return True
        for name, size in self.sizes.items():
            if (own := table.column(name)) and dialect.outgrown(table.columns[own], size):
                longer, column = dialect.column_type_for(TEXT, size), dialect.quote(own)
                resize = dialect.resizing(self.sql, column, longer)
                statements = dialect.swapping(self.sql, column, longer, column) if by_swapping else [resize]
                if self.connection.attempt(partial(self._run, statements), "in use"):
                    table.columns[own] = longer
                else:
                    done = False
        return done

    @cached_property
    def index(self) -> str | None:
        """The key index that the table should have. A DBA's table has what its DBA gave it."""
        if not (self.dialect.indexes and self.delivery.unique and self.notes["own"]):
            return None
        name, key = self.table.name.name, [name.lower() for name in self.delivery.key]
        if not self.notes.get("index") and set(key) == {name.lower() for name in self.table.primary_key}:
            return None
        digest = hashlib.sha256(repr((name, key)).encode()).hexdigest()
        return self.dialect.fold(f"{name.encode()[:48].decode(errors='ignore')}_key_{digest[:8]}")

    @cached_property
    def indexed(self) -> bool:
        return self.index is not None and self.has_index(self.index)

    def has_index(self, name: str) -> bool:
        return name in self.table.indexes or self.connection.has_index(TableName(self.name.schema, name))

    @property
    def key(self) -> str:
        return self.dialect.listed(self.table.column(name) or name for name in self.delivery.key)

    def revoke(self) -> None:
        """Only what eltkit itself granted is ever revoked."""
        for right, name in sorted(
            _pairs(self.granted) - _pairs(self.delivery.grants) if self.dialect.has_users else ()
        ):
            revoke = f"REVOKE {right} ON {self.sql} FROM {self.dialect.role(name)}"
            self.connection.attempt(partial(self._run, [revoke]), "absent")

    def grant(self) -> None:
        wanted = _pairs(self.delivery.grants)
        if wanted and not self.dialect.has_users:
            self.sent.warnings.append(f"{self.dialect.title} has no users, so {self.name} gets no grants")
            return
        for right, name in sorted(wanted if wanted != _pairs(self.granted) else ()):
            self.connection.execute(f"GRANT {right} ON {self.sql} TO {self.dialect.role(name)}")


def _spelt_alike(old: str, new: str) -> bool:
    """Whether the engine gives each value the same text after a widening as before."""
    if new == TEXT or (family(old) == "moment" and old != "DATE"):
        return True
    before, after = ((39, 0) if type in INTEGERS else decimal_digits(type) for type in (old, new))
    # A DECIMAL with no whole digits is printed as .5
    return bool(before and after and before[1] == after[1] and before[0] > before[1])


def _pairs(grants: Mapping[str, Sequence[str]]) -> set[tuple[str, str]]:
    return {(right, name) for right, names in grants.items() for name in names}


def measure(dialect: Dialect, delivery: Delivery) -> dict[str, Size]:
    """The size of each column that is stored as text, found in one scan."""
    texts = [
        column for column in delivery.columns if dialect.column_type_for(column.type) == dialect.column_type_for(TEXT)
    ]
    if not (dialect.longest_text and texts):
        return {}
    if delivery.query:
        return {name: Size(dialect.longest_text, dialect.longest_text) for name, _ in texts}
    values = [quote(column.name) if column.type == TEXT else fitted(column, ColumnLimits(TEXT)) for column in texts]
    longest = ", ".join(f"[coalesce(max(length({value})), 0), coalesce(max(strlen({value})), 0)]" for value in values)
    found = delivery.rows.aggregate(longest).fetchall()[0]
    return {
        name: Size(characters, octets, delivery.lengths.get(name.lower()))
        for (name, _), (characters, octets) in zip(texts, found, strict=True)
    }
