"""The rows that a `forget` means: those that meet its condition, and all under a key whose present row does."""

from collections.abc import Sequence
from functools import cached_property

import duckdb

from eltkit.engine.changes import side_table, watermark_tables
from eltkit.engine.connection import brief
from eltkit.engine.edits import edit
from eltkit.engine.engine import Engine
from eltkit.engine.key_index import KeyIndex
from eltkit.engine.table import Table
from eltkit.erase.deleted_keys import DeletedKeys
from eltkit.erase.texts import Texts
from eltkit.errors import UsageError
from eltkit.load.recall import Recall, needs_whole_rows
from eltkit.project.feeds import Feed
from eltkit.project.models import Model
from eltkit.project.names import FILE_ID, TableName
from eltkit.project.strategy import Strategy
from eltkit.session import Session
from eltkit.sql.analysis.conditions import has_subquery, sought_texts
from eltkit.sql.text import listed, literal, qualified, quote
from eltkit.sql.types import TEXT

_KEYS, _MODEL_KEYS, _SHARED_KEYS = (f'temp."#forgotten{own}"' for own in ("", " of a model", " of both"))
# Shorter texts are not sought in lines that can't be read as records.
_SHORTEST_TEXT = 4
_TEXTS_AT_ONCE = 1 << 15


def why_unusable(engine: Engine, rows: str, where: str) -> str | None:
    """On a connection of its own, since an error would abort an open transaction."""
    with engine.reader() as probe:
        try:
            probe.execute(f"SELECT count(*) FROM {rows} WHERE ({where}\n)").fetchall()
        except duckdb.Error as error:
            return brief(error)
    return None


def _condition(engine: Engine, table: TableName, strategy: Strategy, where: str, keys: str = _KEYS) -> str:
    """True of the table's rows, and of any with the same columns, that are to go."""
    if not (key := listed(strategy.unique_key)) or not engine.state(table).unique:
        return f"({where}\n)"
    current = f" AND {quote(strategy.scd_columns.is_current)}" if strategy.mode == "scd2" else ""
    engine.execute(
        f"CREATE OR REPLACE TEMP TABLE {keys} AS SELECT {key} FROM {qualified(table)} WHERE ({where}\n){current}"
    )
    return f"(({where}\n) OR ({key}) IN (SELECT ({key}) FROM {keys}))"


def _delete(engine: Engine, table: TableName, condition: str) -> int:
    count = int(engine.value(f"SELECT count(*) FROM {qualified(table)} WHERE {condition}"))
    if engine.kind(observations := side_table("observations", table)):
        engine.execute(f"DELETE FROM {qualified(observations)} WHERE {condition}")
    edit(engine, f"DELETE FROM {qualified(table)} WHERE {condition}", [table])
    return count


def delete_from_model(engine: Engine, table: TableName, model: Model, where: str, feed_key: Sequence[str]) -> int:
    """Erase rows from a model's table, and return their count. Call it once the feed's `Subjects` are known.

    Where a row that meets the condition has one of the feed's erased keys, the model's other rows of that key go too.
    """
    sql, names = qualified(table), {name.lower() for name, _ in engine.state(table).columns}
    condition = _condition(engine, table, model.strategy, where, _MODEL_KEYS)
    if feed_key and names.issuperset(map(str.lower, feed_key)):
        text = ", ".join(f"{quote(name)}::VARCHAR" for name in feed_key)
        erased = f"SELECT ({text}) AS key FROM {sql} WHERE ({where}\n) INTERSECT SELECT ({text}) FROM {_KEYS}"
        engine.execute(f"CREATE OR REPLACE TEMP TABLE {_SHARED_KEYS} AS {erased}")
        condition = f"({condition} OR ({text}) IN (FROM {_SHARED_KEYS}))"
    elif model.snapshot and names.issuperset(map(str.lower, model.snapshot.unique_key)):
        key = listed(model.snapshot.unique_key)
        last = f"QUALIFY row_number() OVER (PARTITION BY {key} ORDER BY {quote(model.snapshot.columns[2])} DESC) = 1"
        latest = f"SELECT {key} FROM (FROM {sql} {last}) WHERE ({where}\n)"
        engine.execute(f"CREATE OR REPLACE TEMP TABLE {_SHARED_KEYS} AS {latest}")
        condition = f"({condition} OR ({key}) IN (SELECT ({key}) FROM {_SHARED_KEYS}))"
    return _delete(engine, table, condition)


def line_fields(feed: Feed) -> set[str]:
    """The names, in lower case, of the `from(line)` fields. An erasure moves a file's lines, but not stored values."""
    derived = feed.layout.controlfile.derived if feed.layout.controlfile else ()
    return {field.name.lower() for field in derived if field.arguments("from")[0] == "line"}


class Subjects:
    """The rows of one feed's table that are to be erased. Make it in the transaction, before any is.

    Unless `by_key`, a stored key may have come to mean another record, so only the condition itself is used.
    """

    def __init__(self, table: Table, where: str, deleted: DeletedKeys | None, recall: Recall, *, by_key: bool) -> None:
        self.table, self.engine, self.where, self.recall = table, table.engine, where, recall
        with_keys = _condition(self.engine, table.name, table.strategy, where)
        self.condition = with_keys if by_key else f"({where}\n)"
        if deleted:
            self.engine.execute(f"INSERT INTO {_KEYS} {deleted.query}")
        own = f"FROM {table.sql} WHERE {self.condition}"
        # How many stored rows each file is to lose.
        self.counts: dict[int, int] = dict(self.engine.rows(f"SELECT {FILE_ID}, count(*) {own} GROUP BY 1"))
        # Whether some key is to lose only a part of its history.
        key = listed(table.strategy.unique_key)
        self.cuts_histories = table.strategy.mode == "scd2" and bool(
            self.engine.rows(f"FROM ({own}) ANTI JOIN {_KEYS} USING ({key}) LIMIT 1")
        )
        self.cuts_histories |= bool(deleted and deleted.cuts_histories)

    @staticmethod
    def check(session: Session, feed: Feed, where: str) -> None:
        """Raise UsageError unless the condition can be applied to a file's records as well as to the table."""
        engine, table = session.engine, session.project.table(feed)
        state = engine.state(table)
        names = [name for name, _ in state.columns if name == FILE_ID or name not in state.shape.get("own", ())]
        try:
            cause = "it may look at its own row only." if has_subquery(where) else None
        except ValueError:
            cause = "it is not an SQL condition, like id = 17."
        cause = cause or why_unusable(engine, f"(SELECT {listed(names)} FROM {qualified(table)})", where)
        steady = [name for name in names if name.lower() not in line_fields(feed)]
        if not cause and why_unusable(engine, f"(SELECT {listed(steady)} FROM {qualified(table)})", where):
            cause = "it uses a from(line) field, and lines move as records are erased. Name the record's own values."
        if cause:
            raise UsageError(f"--where can't be applied to the records of {feed.name}: {cause}")

    @cached_property
    def texts(self) -> Texts:
        """Texts that only these rows have. A line that can't be read as a record is known by them."""
        table, engine = self.table, self.engine
        names = (name for name, type in table.columns if type == TEXT and name not in table.strategy.uncompared)
        values = f"SELECT unnest([{listed(names)}]::VARCHAR[]) AS text"
        texts = f"{values} FROM {table.sql} WHERE {self.condition}"
        # The row may be only in a file that failed, as in mail = 'someone@example.com'.
        named = f"SELECT unnest([{', '.join(map(literal, sought_texts(self.where)))}]::VARCHAR[])"
        own = f"FROM (({texts} UNION {named}) EXCEPT {texts} IS NOT TRUE) WHERE length(text) >= {_SHORTEST_TEXT}"
        found = Texts([text for (text,) in engine.rows(own)])

        def drop_shared(query: str) -> None:
            for batch in engine.connection.sql(f"FROM ({query}) WHERE text NOT NULL").to_arrow_reader(_TEXTS_AT_ONCE):
                found.drop_those_in(batch["text"].to_pylist())

        if found:
            drop_shared(f"{texts} IS NOT TRUE")
        for portion in table.released.portions() if found else ():
            with self.recall.reading(portion) as rows:
                drop_shared(f"{values} FROM {rows}")
        return found

    def delete(self, feeds: Sequence[str]) -> int:
        """Erase them from the table, and from what the engine keeps beside it for these feeds. Returns their count."""
        table, engine = self.table, self.engine
        if (index := KeyIndex(table)).applies:
            index.choose_rows(_KEYS)
            index.remove_chosen()
        for edge in (watermark_tables(table.name, feed)[1] for feed in feeds):
            if engine.kind(edge) and not why_unusable(engine, qualified(edge), self.where):
                engine.execute(f"DELETE FROM {qualified(edge)} WHERE ({self.where}\n)")
        if not (self.recall.feed.keep_rows or needs_whole_rows(table)):
            return table.remove_rows(self.condition)
        return _delete(engine, table.name, self.condition)
