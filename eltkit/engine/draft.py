"""A transaction that is begun ahead of its turn, on another thread, and committed by the main engine in its turn."""

from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import cast

import duckdb

from eltkit.engine.engine import Engine


class OutOfTurnError(Exception):
    """The work has met something that a draft can't do, and must be done in its turn."""


class Draft(Engine):
    """An open transaction on `connection`. Until it commits, nothing that it does shows in the `main` engine.

    Drafts that are open at once must write different tables. What they share, they leave to `in_turn`.
    """

    def __init__(self, main: Engine, connection: duckdb.DuckDBPyConnection) -> None:
        self._attach(connection)
        self.output, self.digests, self._patterns = main.output, None, main._patterns
        self._main, self._saved, self._known_kinds = main, main.saved_states(), main._catalog()
        self._new_kinds: dict[str, str | None] = {}
        self._kinds = cast(dict[str, str | None], ChainMap(self._new_kinds, self._known_kinds))
        self._deferred: list[Callable[[Engine], None]] = []
        self.remembered["facts"] = main.facts

    def in_turn(self, action: Callable[[Engine], None]) -> None:
        self._deferred.append(action)

    def require_turn(self) -> None:
        raise OutOfTurnError

    @contextmanager
    def transaction(self) -> Iterator[None]:
        raise OutOfTurnError

    def start_over(self) -> None:
        raise OutOfTurnError

    def discard(self) -> None:
        """Undo the work, and leave the connection ready for another draft."""
        # It may never have begun, or have ended with a failed commit.
        with suppress(duckdb.Error):
            self.connection.rollback()

    @contextmanager
    def committing(self) -> Iterator[None]:
        """Have the main engine take the transaction over, do what was left for its turn, and then commit.

        Queries inside see the engine as it was when the draft began, so read first whatever may have changed since.
        """
        main = self._main
        # Users' SQL has run meanwhile, or the main engine has changes to states that it has yet to save.
        if main._kinds is not self._known_kinds or main._changed:
            raise OutOfTurnError
        own, main.connection, main.has_old_snapshot = main.connection, self.connection, True
        try:
            with main._until_commit():
                main.pending_checks |= self.pending_checks
                for id, kind in self._new_kinds.items():
                    main._note_kind(id, kind)
                for id in self._changed:
                    main._states[id] = self._states[id]
                    main._changed.add(id)
                for action in self._deferred:
                    action(main)
                yield
        finally:
            main.connection, main.has_old_snapshot = own, False
