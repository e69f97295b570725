"""Applying one delivery's rows. Rows that stay are updated in place, so the table's own columns survive."""

from collections.abc import Sequence

from eltkit.project.names import FILE_ID
from eltkit.sql.text import all_of, any_of, listed, quote, same_key
from eltkit.targets.base import Sent, TableRefusedError
from eltkit.targets.postgres.sender import Sender

_DUPLICATE_KEY = "23505"


def row_text(names: Sequence[str], alias: str) -> str:
    """A row as one comparable value. Its quoting keeps columns apart, and not every type has an equality."""
    return f'ROW({listed(names, alias)})::text COLLATE "C"'


def foreign_rows(sender: Sender, adopted: bool, last_id: int) -> str:
    """True of a row `t` that eltkit may not have written. `last_id` is the highest `file_id` that was adopted."""
    if not adopted or not sender.delivery.from_files:
        return str(adopted).lower()
    return f"coalesce(t.{quote(sender.names([FILE_ID])[0])}::bigint <= {last_id}, true)"


class Writer:
    def __init__(self, sender: Sender, sent: Sent, *, last_foreign_id: int, indexed: bool) -> None:
        self.sender, self.sent, self.indexed, self.last_foreign_id = sender, sent, indexed, last_foreign_id
        self.connection, self.delivery, self.table = sender.connection, sender.delivery, sender.sql
        self.names, self.key = sender.names(), sender.names(sender.delivery.key)
        self.foreign = foreign_rows(sender, sent.adopted, last_foreign_id)

    def write(self, has_rows: bool) -> None:
        delivery = self.delivery
        if has_rows and delivery.unique:
            self._merge_delta() if delivery.scope == "delta" else self._merge_whole()
        elif has_rows and delivery.scope == "whole" and delivery.adopt != "beside":
            self._match_whole()
        else:
            if has_rows and delivery.scope == "replace":
                # DELETE, since TRUNCATE would show an empty table to a reader whose snapshot is older.
                self._delete("true")
            elif has_rows and delivery.gone is not None:
                self._delete_groups()
            self._insert()

    def _insert(self) -> None:
        self.sent.rows += self.sender.insert(self.delivery.rows)

    def _delete(self, condition: str, using: str = "") -> None:
        self.sent.deleted += self.connection.execute(f"DELETE FROM {self.table} t {using} WHERE {condition}")

    def _delete_groups(self) -> None:
        gone, withdrawn = self.delivery.gone, self.delivery.withdrawn
        if gone is None:
            return
        shared_ids = self.delivery.from_files and gone.min(FILE_ID).fetchall()[0][0] <= self.last_foreign_id
        if self.sent.adopted and shared_ids and withdrawn is not None:
            # Adopted rows have these file ids too, so eltkit's are picked out by their content.
            only = f"({listed(self.key, 't')}) IN (SELECT {listed(self.key)} FROM {self.sender.stage(gone)} g)"
            pairs = self._pair(self.sender.stage(withdrawn), self.names, only)
            self._delete("(t.tableoid, t.ctid) = (p.part, p.theirs) AND p.ours IS NOT NULL", f"USING {pairs} p")
            return
        has_null = gone.filter(any_of(f"{quote(name)} IS NULL" for name in gone.columns)).limit(1).fetchall()
        same = all_of(f"s.{name} IS NOT DISTINCT FROM t.{name}" for name in map(quote, self.key))
        self._delete(same if has_null else same_key(self.key), f"USING {self.sender.stage(gone)} s")

    def _merge_delta(self) -> None:
        # Keys that are new in the engine are new here too, unless somebody has added one. The index would tell.
        only_new = self.delivery.gone is None and self.indexed and not self.sent.adopted
        if only_new and self.connection.attempt(self._insert, _DUPLICATE_KEY):
            return
        if self.delivery.gone is not None and self.delivery.gone.limit(1).fetchall():
            self._delete(same_key(self.key), f"USING {self.sender.stage(self.delivery.gone)} s")
        self._upsert(self.sender.stage(self.delivery.rows))

    def _merge_whole(self) -> None:
        staged, key = self.sender.stage(self.delivery.rows), listed(self.key)
        self._delete(f"NOT {self.foreign} AND NOT EXISTS (SELECT FROM {staged} s WHERE {same_key(self.key)})")
        if not self.indexed:
            numbered = f"SELECT tableoid, ctid, row_number() OVER (PARTITION BY {key}) AS n FROM {self.table}"
            repeats = f"(t.tableoid, t.ctid) IN (SELECT tableoid, ctid FROM ({numbered}) r WHERE n > 1)"
            if self.sent.adopted:
                keyed = f"ROW({listed(self.key, 't')}) IS NOT NULL"
                self._refuse_if(f"{repeats} AND {keyed}", "has two rows with the key", "Delete one of them.")
            else:
                self._delete(repeats)
        self._upsert(staged)
        if self.sent.adopted:
            others = f"SELECT FROM {self.table} t WHERE NOT EXISTS (SELECT FROM {staged} s WHERE {same_key(self.key)})"
            self.sent.adopted = self.connection.rows(f"SELECT EXISTS ({others})")[0][0]

    def _upsert(self, staged: str) -> None:
        same, names = same_key(self.key), listed(self.names)
        if self.sent.adopted and (identity := self.sender.names(self.delivery.identity)):
            other_key = f"{row_text(identity, 's')} <> {row_text(identity, 't')}"
            clash = f"EXISTS (SELECT FROM {staged} s WHERE {same} AND {other_key})"
            mend = f"UPDATE {self.table} SET {listed(self.key)} = -{listed(self.key)} WHERE <the adopted rows>;"
            self._refuse_if(clash, "has another key's history under", f"Give the adopted rows other ids: {mend}")
        if others := [name for name in self.names if name not in self.key]:
            changes = ", ".join(f"{name} = s.{name}" for name in map(quote, others))
            differs = f"{row_text(others, 's')} <> {row_text(others, 't')}"
            self.sent.rows += self.connection.execute(
                f"UPDATE {self.table} t SET {changes} FROM {staged} s WHERE {same} AND {differs}"
            )
        new = f"SELECT {names} FROM {staged} s WHERE NOT EXISTS (SELECT FROM {self.table} t WHERE {same})"
        self.sent.rows += self.connection.execute(f"INSERT INTO {self.table} ({names}) {new}")

    def _refuse_if(self, condition: str, problem: str, advice: str) -> None:
        key = ", ".join(f"t.{quote(name)}::text" for name in self.key)
        for found in self.connection.rows(f"SELECT {key} FROM {self.table} t WHERE {condition} LIMIT 1"):
            shown = ", ".join(f"{name}={value}" for name, value in zip(self.key, found, strict=True))
            raise TableRefusedError(f"the table {problem} {shown}. {advice}")

    def _match_whole(self) -> None:
        """Keep the rows that are right already. Another engine file numbered the same files in its own way."""
        staged, file_id = self.sender.stage(self.delivery.rows), self.sender.names([FILE_ID])[0]
        renumber = self.delivery.from_files and self.delivery.adopt == "reclaim"
        pairs = self._pair(staged, [name for name in self.names if not (renumber and name == file_id)], "true")
        theirs, names = "(t.tableoid, t.ctid) = (p.part, p.theirs)", listed(self.names)
        self._delete(f"{theirs} AND p.ours IS NULL AND NOT {self.foreign}", f"USING {pairs} p")
        if renumber:
            change = f'{quote(file_id)} = s.{quote(file_id)} FROM {pairs} p JOIN {staged} s ON s."#row" = p.ours'
            differs = f"t.{quote(file_id)} IS DISTINCT FROM s.{quote(file_id)}"
            self.sent.rows += self.connection.execute(
                f"UPDATE {self.table} t SET {change} WHERE {theirs} AND {differs}"
            )
        lacking = f'SELECT {names} FROM {staged} s WHERE s."#row" IN (SELECT ours FROM {pairs} WHERE theirs IS NULL)'
        self.sent.rows += self.connection.execute(f"INSERT INTO {self.table} ({names}) {lacking}")
        if self.sent.adopted:
            self.sent.adopted = self.connection.rows(f"SELECT EXISTS (SELECT FROM {pairs} WHERE ours IS NULL)")[0][0]

    def _pair(self, staged: str, names: Sequence[str], only: str) -> str:
        """Match equal rows one to one, in a temporary table of row ids."""

        def numbered(ids: str, source: str, alias: str) -> str:
            text = row_text(names, alias)
            return f"(SELECT {ids}, {text} AS content, row_number() OVER (PARTITION BY {text}) AS n FROM {source})"

        theirs = numbered("t.tableoid AS part, t.ctid AS theirs", f"{self.table} t WHERE {only}", "t")
        ours = numbered('s."#row" AS ours', f"{staged} s", "s")
        self.connection.execute("DROP TABLE IF EXISTS pg_temp.eltkit_pairs")
        self.connection.execute(
            "CREATE TEMP TABLE eltkit_pairs ON COMMIT DROP AS "
            f"SELECT part, theirs, ours FROM {theirs} a FULL JOIN {ours} b USING (content, n)"
        )
        return "pg_temp.eltkit_pairs"
