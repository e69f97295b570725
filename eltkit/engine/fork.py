"""A further connection to the engine, so that tables can be built side by side."""

from eltkit.engine.engine import Engine


class Fork(Engine):
    """It has transactions of its own, and shares what the main engine knows of tables.

    Forks that work at once must write different tables.
    """

    def __init__(self, main: Engine) -> None:
        vars(self).update(vars(main), connection=main.reader(), _changed=set())
        self._main = main

    def attend(self) -> None:
        """Call it before each task, on the main engine's thread."""
        self._saved, self._kinds = self._main._committed(), self._main._catalog()
