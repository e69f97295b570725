"""Filling a table from a query that runs in the target itself, so that its rows never travel."""

from eltkit.targets.base import TableRefusedError
from eltkit.targets.relational.writer import Writer


class QueryWriter(Writer):
    def write(self) -> None:
        query, sender, statements = self.delivery.query, self.sender, self.sender.statements
        assert query
        routes = sender.routes([name for name, _ in self.delivery.columns])
        # Staged first, since the query may read the very table that it is to change.
        stage, names = sender.empty_stage(routes), sender.dialect.listed(self.names)
        self.connection.execute(f"INSERT INTO {sender.dialect.quote(stage)} ({names})\n{query.sql}")
        staged = (
            self._with_sound_keys(sender.dialect.quote(stage)) if self.delivery.unique else sender.dialect.quote(stage)
        )
        if self.definition.has_rows and query.deletes_missing:
            self._delete(statements.delete_missing(staged, None) if self.delivery.unique else statements.delete())
        elif self.definition.has_rows and self.key and not self.delivery.unique:
            self._delete(statements.delete_matching(staged, self.key))
        if self.delivery.unique and self.definition.has_rows:
            self.sent.updated = (
                self.connection.execute(update) if query.updates and (update := statements.update(staged)) else 0
            )
        only_new = self.delivery.unique and self.definition.has_rows
        self.sent.rows = self.sent.updated + self.connection.execute(statements.insert(staged, only_new=only_new))

    def _with_sound_keys(self, stage: str) -> str:
        """As in the engine: no NULL in a key, no key with two different rows, and exact repeats count once."""
        dialect, statements = self.sender.dialect, self.sender.statements
        for name in self.key:
            if self.connection.rows(f"SELECT 1 FROM {stage} WHERE {dialect.quote(name)} IS NULL {dialect.first_row}"):
                raise TableRefusedError(f"it has rows with a NULL {name}, which is in its unique_key.")
        if not self.connection.rows(f"{statements.repeated_keys(stage)} {dialect.first_row}"):
            return stage
        distinct = f"({statements.distinct(stage)})"
        repeats = f"{statements.repeated_keys(distinct)} {dialect.first_row}"
        self._refuse_if(repeats, "would have different rows with the duplicate key", "Make the query give one.")
        return distinct
