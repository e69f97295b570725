"""How new rows meet the rows that a table already has. Feeds and models share these settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from eltkit.errors import ProjectError, SourceLocation, suggest
from eltkit.project import values
from eltkit.project.names import squashed

MODES = ("append", "replace", "upsert", "insert_new", "scd2")


@dataclass(frozen=True)
class HistoryColumns:
    """The names of the columns that scd2 adds."""

    scd_id: str = "scd_id"
    valid_from: str = "valid_from"
    valid_to: str = "valid_to"
    is_current: str = "is_current"


@dataclass(frozen=True)
class Strategy:
    """How a load or a build changes a table: the mode, and the columns that identify and date a row."""

    mode: str = "append"
    unique_key: tuple[str, ...] = ()
    updated_at: str | None = None
    check_cols: tuple[str, ...] = ()
    hard_deletes: bool = False
    scd_columns: HistoryColumns = HistoryColumns()
    open_end: str | None = None
    # The columns that say where a row came from. A difference in those alone is no change.
    uncompared: tuple[str, ...] = ()
    # Whether `updated_at` comes from the file's name, and so is also the time at which the keys that it lacks went.
    dated_by_name: bool = False
    # For a feed of changes, the condition that is true of a record which deletes its key.
    deleted_when: str | None = None

    @property
    def deletes(self) -> bool:
        """Whether each load is the whole truth, so that rows which it lacks are gone."""
        return self.mode == "replace" or self.hard_deletes

    @property
    def only_last_counts(self) -> bool:
        """Whether the last load gives all the values. Earlier ones may still give a row's `file_id`."""
        return self.deletes and self.mode != "scd2" and not self.updated_at

    @property
    def required(self) -> tuple[str, ...]:
        """The columns that may not be NULL."""
        return (*self.unique_key, self.updated_at) if self.updated_at else self.unique_key

    def bound_to(self, columns: Sequence[str]) -> "Strategy":
        """The same strategy with each column spelled as in `columns`. Raises ValueError if it doesn't fit them."""
        known = {squashed(name): name for name in columns} | {name.lower(): name for name in columns}

        def find(setting: str, name: str) -> str:
            if found := known.get(name.lower()) or known.get(squashed(name)):
                return found
            raise ValueError(f'{setting} names "{name}", which is not a column.{suggest(name, columns)}')

        for name in vars(self.scd_columns).values():
            if self.mode == "scd2" and name.lower() in map(str.lower, columns):
                raise ValueError(f'scd2 adds a column "{name}", and there is one already. Rename it with scd_columns.')
        return replace(
            self,
            unique_key=tuple(find("unique_key", name) for name in self.unique_key),
            updated_at=self.updated_at and find("updated_at", self.updated_at),
            check_cols=tuple(find("check_cols", name) for name in self.check_cols),
        )


class KeyMissingError(ProjectError):
    """The error for a keyed mode without a `unique_key`. It names the table, so a target's key can be suggested."""

    schema: str | None = None
    table: str = ""


def _check_cols(value: object) -> tuple[str, ...]:
    return () if str(value).lower() == "all" else values.columns(value)


def _hard_deletes(value: object) -> bool:
    word = str(value).lower()
    try:
        return values.flag({"invalidate": "y", "ignore": "n"}.get(word, word))
    except ValueError:
        raise ValueError("must be ignore or invalidate.") from None


def _scd_columns(value: object) -> HistoryColumns:
    pairs = value.items() if isinstance(value, Mapping) else (item.partition("=")[::2] for item in values.items(value))
    names = {values.text(role).strip().lower(): values.text(name).strip() for role, name in pairs}
    roles = vars(HistoryColumns())
    if not names.keys() <= roles.keys() or not all(names.values()):
        raise ValueError(f"must rename some of {', '.join(roles)}, like valid_from=effective_date.")
    if len({name.lower() for name in (roles | names).values()}) < len(roles):
        raise ValueError("gives two columns one name.")
    return HistoryColumns(**names)


def _open_end(value: object) -> str:
    try:
        return str(datetime.fromisoformat(str(value)).replace(tzinfo=None))
    except ValueError:
        raise ValueError("must be an ISO date or time, like 9999-12-31.") from None


STRATEGY_SETTINGS: dict[str, values.Parser] = {
    "mode": values.one_of(*MODES),
    "unique_key": values.columns,
    "updated_at": values.text,
    "check_cols": _check_cols,
    "hard_deletes": _hard_deletes,
    "scd_columns": _scd_columns,
    "open_end": _open_end,
}
_USED_BY = {
    "unique_key": MODES[1:],
    "updated_at": MODES[1:],
    "check_cols": ("scd2",),
    "hard_deletes": ("replace", "upsert", "scd2"),
    "scd_columns": ("scd2",),
    "open_end": ("scd2",),
}


def parse_strategy(given: Mapping[str, Any], default_mode: str, place: SourceLocation) -> Strategy:
    settings = values.parse_settings({"mode": default_mode, **given}, STRATEGY_SETTINGS, place)
    strategy = Strategy(**settings)
    for name, modes in _USED_BY.items():
        if settings.get(name) and strategy.mode not in modes:
            raise ProjectError(f"{name} does nothing in {strategy.mode} mode. Set mode to {' or '.join(modes)}.", place)
    if not strategy.unique_key and (strategy.mode in MODES[2:] or strategy.updated_at):
        needs = strategy.mode if strategy.mode in MODES[2:] else "updated_at"
        error = KeyMissingError(f"{needs} needs unique_key: the columns that identify a row.", place)
        error.schema, error.table = given.get("schema"), given.get("table") or given.get("name", "")
        raise error
    return strategy
