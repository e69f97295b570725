"""Choosing the rules by which a replay reads each file.

Only a `reload` applies today's rules to old files. Any other replay reads a file by the version of its own day, so a
supplier's change of format takes away neither `unload` nor recovery.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from eltkit.engine.receipts import Receipt, feeds_of, receipts_of
from eltkit.engine.state import FeedRules, RecordRules, RulesVersion
from eltkit.errors import ReplayError
from eltkit.load.controlfiles import declared_columns
from eltkit.load.hash_keys import key_fingerprints
from eltkit.load.rule_versions import record_versions, rules_of, todays_version
from eltkit.project.controlfile import Controlfile, parse_controlfile
from eltkit.project.feeds import Feed, sparing_derived
from eltkit.project.layout import Layout, restored_settings
from eltkit.session import Session
from eltkit.sql.types import TEXT, Column, holds


@dataclass(frozen=True, eq=False)
class Reading:
    """How some loads are read: by the rules of `feed`, with the `sharers` that divide a file, itself included.

    If it `is_earlier`, those are not today's rules. A column that has become text since was last of the type that
    `spelt_as` gives for its name in lower case, and that type decides how its values are spelt.
    """

    feed: Feed
    sharers: Sequence[Feed]
    is_earlier: bool = False
    runs_hooks: bool = True
    spelt_as: Mapping[str, str] = field(default_factory=dict)


class Readings:
    """The readings of one table's loads.

    Today's rules read every load of a `reload`, and those from before the ledger kept rules. They also read a load
    whose shaping hooks have been edited since, because the edited hooks are written for today's fields.
    """

    def __init__(self, session: Session, feed: Feed, *, by_todays_rules: bool = False) -> None:
        self.project, self.receipts = session.project, receipts_of(session.project, session.engine, feed)
        self.by_todays_rules, self._feeds = by_todays_rules, feeds_of(self.project, feed)
        # Each entry holds on to the feed whose id is in its key.
        self._made: dict[tuple[int, int, str], tuple[Reading | None, Feed]] = {}

    @property
    def _versions(self) -> list[RulesVersion]:
        return [] if self.by_todays_rules else self.receipts.engine.state(self.receipts.table).load.rule_versions

    def _number_of(self, serial: int) -> int:
        """The number of a load's version, or -1 if it has none."""
        return bisect_left(self._versions, serial, key=lambda version: version["after"]) - 1

    def of(self, load: Receipt, feed: Feed) -> Reading:
        """Loads that are read alike get the very same object. `feed` is the one that stands for the load's today."""
        if (number := self._number_of(load.serial)) >= 0:
            known = self._versions[number]["feeds"]
            name = load.feed if load.feed in known else feed.name if feed.name in known else next(iter(known))
            if reading := self._under(feed, number, name):
                return reading
        return self.today(feed)

    def today(self, feed: Feed) -> Reading:
        if not (reading := self._made.get(key := (id(feed), -1, ""), (None,))[0]):
            reading = Reading(feed, [self.project.feeds[name] for name in feed.sharers] or [feed])
            self._made[key] = reading, feed
        return reading

    def _under(self, feed: Feed, number: int, name: str) -> Reading | None:
        """None if that version can't be used."""
        if (key := (id(feed), number, name)) not in self._made:
            then, now = self._versions[number]["feeds"][name], rules_of(self.project, feed)
            reading = self.today(feed) if then == now else None
            if not reading and not (then["hooks"] and now["hooks"] and then["hooks"] != now["hooks"]):
                reading = _reading_by(then, feed, self._spellings(number))
            self._made[key] = reading, feed
        return self._made[key][0]

    def _under_version(self, number: int) -> Iterator[Reading | None]:
        for name in self._versions[number]["feeds"]:
            yield self._under(next((own for own in self._feeds if own.name == name), self._feeds[0]), number, name)

    def _all(self) -> list[Reading | None]:
        return [reading for number in range(len(self._versions)) for reading in self._under_version(number)]

    @property
    def earlier(self) -> list[Reading]:
        """Those that are not by today's rules, oldest first."""
        return [reading for reading in self._all() if reading and reading.is_earlier]

    @property
    def cover_all_loads(self) -> bool:
        """Whether every load is read as at first, so that a replay fills even the columns with no field today."""
        return bool(self._versions) and not self._versions[0]["after"] and all(self._all())

    def _columns_over_time(self) -> Iterator[dict[str, Column]]:
        """The columns that controlfiles had given the table under each version, by their names in lower case."""
        columns: dict[str, Column] = {}
        for version in self._versions:
            for rules in version["feeds"].values():
                for name, type in declared_columns(Layout(_controlfile(rules["controlfile"]))):
                    if not holds((old := columns.setdefault(name.lower(), Column(name, type))).type, type):
                        columns[name.lower()] = Column(old.name, type)
            yield dict(columns)

    @property
    def columns(self) -> list[Column]:
        """Those of the last version. It is empty unless the versions cover all the loads."""
        return list([*self._columns_over_time()][-1].values()) if self.cover_all_loads else []

    def _spellings(self, number: int) -> dict[str, str]:
        later = [*self._columns_over_time()][number:]
        return {name: own.type for columns in later for name, own in columns.items() if own.type != TEXT}

    def last_hash_keys(self) -> tuple[dict[str, str], dict[str, str]] | None:
        """The fingerprints of the keys that hashed the last file, as they were and as they are. None if not known."""
        if (number := self._number_of(self.receipts.last_serial)) < 0 or not (own := next(self._under_version(number))):
            return None
        return next(iter(self._versions[number]["feeds"].values()))["hash_keys"], key_fingerprints(own.feed)

    def require_same_hash_keys(self) -> None:
        """Raises ReplayError. With another key, every hash would change in the targets too."""
        then, now = self.last_hash_keys() or ({}, {})
        if name := next((name for name in then if now[name] not in ("", then[name])), None):
            advice = f"Put that key back or, to hash them all anew, run: eltkit reload --select {self._feeds[0].name}"
            raise ReplayError(f"the values of {name} were hashed with another key.", advice=advice)

    def note_all_read(self) -> None:
        """Record that today's rules have just been applied to each load that had no version to be read by."""
        today = todays_version(self.project, self.receipts, after=0)
        versions = [
            version if all(self._under_version(number)) else today | {"after": version["after"]}
            for number, version in enumerate(self._versions)
        ]
        record_versions(
            self.receipts, versions if versions and not versions[0]["after"] else [today, *versions], kept=0
        )
        self._made.clear()


def _reading_by(rules: FeedRules, feed: Feed, spelt_as: Mapping[str, str]) -> Reading | None:
    """None if those rules lack a field of the feed's key."""
    then, controlfile = _with_records(feed, rules), _controlfile(rules["controlfile"])
    strategy = replace(
        feed.strategy,
        deleted_when=rules["deleted_when"] if feed.strategy.mode in ("upsert", "scd2") else None,
        # A history's versions are all timed in one way.
        updated_at=rules["updated_at"] if feed.strategy.mode != "scd2" else feed.strategy.updated_at,
        check_cols=tuple(rules["check_cols"]) if feed.strategy.mode == "scd2" else (),
    )
    try:
        strategy = strategy.bound_to(controlfile.column_names) if controlfile else strategy
    except ValueError:
        return None
    then = replace(then, strategy=sparing_derived(strategy, controlfile))
    sharers = [
        replace(_with_records(feed, own), name=f"feed {number} of the file") if own else then
        for number, own in enumerate(rules["sharers"], 1)
    ]
    return Reading(then, sharers or [then], is_earlier=True, runs_hooks=bool(rules["hooks"]), spelt_as=spelt_as)


def _with_records(feed: Feed, rules: RecordRules) -> Feed:
    layout = replace(
        feed.layout, controlfile=_controlfile(rules["controlfile"]), **restored_settings(rules["settings"])
    )
    return replace(feed, layout=layout, when=rules["when"])


@lru_cache(256)
def _controlfile(text: str | None) -> Controlfile | None:
    """The files have passed its `check` rules, which may read the clock or a table, and can't be edited any more."""
    return parse_controlfile(text, "the ledger's controlfile").without_checks if text else None
