"""What a feed should hold after any series of deliveries, in plain Python, as the docs describe it.

A row is (k, a, b, day). One whose `b` is BAD breaks a rule.
"""

from dataclasses import dataclass, field

from tests.support.plain_modes import plain_for

BAD = "bad"


@dataclass(frozen=True)
class Design:
    """A drawn project. A `shared` file goes to the feeds t and u. With `parts`, each comes as a delivery of two."""

    strategy: dict
    resend: str | None
    max_errors: int
    hooks: frozenset
    shared: bool
    parts: bool
    target: str | None
    # Whether the number in each file's name is a date.
    dated_names: bool = False
    # Whether files have comments and a trailer, and write names, dates and amounts in more than one way.
    has_habits: bool = False
    # Whether each file comes in a folder of its own, with a checksum, and encrypted.
    in_folders: bool = False
    has_checksums: bool = False
    encrypted: bool = False
    # What the queries of the random models are drawn by.
    seed: int = 0
    # Whether `keep_rows` is N now. None in a project that has models, which need the rows in the engine.
    passing: bool | None = None

    @property
    def mode(self):
        return self.strategy["mode"]

    @property
    def deletes(self):
        return self.mode == "replace" or "hard_deletes" in self.strategy

    @property
    def changes(self):
        return "deleted_when" in self.strategy

    @property
    def feeds(self):
        return ("t", "u") if self.shared else ("t",)

    def share(self, feed, rows):
        return [row for row in rows if not self.shared or (row[0] < 3) == (feed == "t")]


@dataclass(eq=False)
class Load:
    """An accepted file, or rows that were set aside from one and have joined it.

    `place` is its turn, and a load that `follows` another goes just after that one. `erased` are its forgotten keys.
    """

    name: str
    rows: list
    place: int
    joined: bool = False
    forced: bool = False
    follows: "Load | None" = None
    erased: frozenset = frozenset()

    @property
    def good(self):
        return [row for row in self.rows if row[2] != BAD and row[0] not in self.erased]


@dataclass
class Reference:
    design: Design
    loads: list = field(default_factory=list)
    # The files in the fail folder that need a person, with their rows and places, and the loads that await rows.
    failed: dict = field(default_factory=dict)
    rejects: dict = field(default_factory=dict)
    # The place of each name that has failed and not loaded since, whether or not it was dismissed.
    held: dict = field(default_factory=dict)
    places: int = 0

    def replayed(self, feed):
        """The feed's accepted files, applied in order."""
        design, plain = self.design, plain_for(self.design.strategy)
        for load in self._in_order():
            shaped = [(k, a.upper() if a and "intermediate" in design.hooks else a, *rest) for k, a, *rest in load.good]
            plain.load(design.share(feed, shaped))
        return plain

    def _in_order(self):
        """By the dates in their names, and then by their turns. A forced file goes after all that had come by then."""
        keys, newest = {}, ""
        for load in sorted((load for load in self.loads if not load.joined), key=lambda load: load.place):
            age = load.name if self.design.dated_names and not load.forced else newest
            newest = max(newest, age)
            keys[load] = age, load.place, self.loads.index(load)
        return sorted(self.loads, key=lambda load: keys[load.follows or load])

    def rows(self, feed):
        """What the feed's table holds, less its ids and its load times."""
        plain = self.replayed(feed)
        if self.design.mode != "scd2":
            return [row[:4] for row in plain.table()]
        return plain.dated_history() if plain.dated else [(*row[:4], row[5]) for row in plain.history()]

    def named(self, name):
        return [load for load in self.loads if load.name == name and not load.joined]

    def verdicts(self, name, rows, force=False):
        """The statuses that a file may get."""
        design, known = self.design, self.named(name)
        if known and known[-1].rows == rows:
            return {"duplicate"}
        if design.mode == "append" and known and not design.resend:
            return {"failed"}
        twins = [load for load in self.loads if load.rows == rows and load.name != name and not load.joined]
        if design.mode == "append" and design.resend != "add" and rows and twins and not (design.parts or force):
            return {"failed"}
        if any(self._breaks(feed, design.share(feed, rows), known) for feed in design.feeds):
            return {"failed"}
        return {"loaded"}

    def _breaks(self, feed, rows, known):
        design, bad = self.design, sum(row[2] == BAD for row in rows)
        if design.deletes:
            at_stake = self.rows(feed)
        else:
            at_stake = design.resend == "replace" and any(design.share(feed, load.rows) for load in known)
        return bad > design.max_errors or bool(at_stake and bad == len(rows))

    def _is_late(self, load):
        return any(other.name != load.name for other in self.loads)

    def take(self, name, rows, status, *, retried=False, force=False):
        if status == "duplicate":
            if retried:
                del self.failed[name]
            return
        self.places += name not in self.held
        place, adds = self.held.pop(name, self.places), self.design.resend == "add"
        if status == "failed":
            self.failed[name], self.held[name] = rows, place
            return
        if retried or not adds:
            self.failed.pop(name, None)
        if self.design.resend == "replace":
            self.loads = [load for load in self.loads if load.name != name]
        if force:
            place = self.places = self.places + 1
        elif (known := self.named(name)) and self.design.mode != "append":
            place, force = known[-1].place, known[-1].forced
        self.loads.append(load := Load(name, rows, place, forced=force))
        if any(row[2] == BAD for row in rows):
            self.rejects[name] = load
        elif not adds:
            self.rejects.pop(name, None)

    def verdicts_of_rejects(self, name, rows):
        """Mended rows must not contradict their own file."""
        original, strategy = self.rejects[name], self.design.strategy
        if "unique_key" not in strategy:
            whole = any(own and all(row in rows for row in own) for own in self._shares(original.good))
            return {"failed"} if whole else {"loaded"}
        dated = "updated_at" in strategy
        if self.design.changes:
            if original.erased:
                return {"failed"} if {row[0] for row in rows} & {row[0] for row in original.good} else {"loaded"}
            overtaken = self._overtaken(original, rows)
            return {"failed"} if overtaken and (dated or self.design.mode == "scd2") else {"loaded"}
        rivals = [old for old in original.good for new in rows if old[0] == new[0] and old != new]
        if rivals and not dated and self.design.mode != "insert_new" and not self._is_late(original):
            return {"failed"}
        return {"loaded", "failed"} if rivals or self._is_late(original) else {"loaded"}

    def _overtaken(self, original, rows):
        """The mended records of a file of changes that a later line of it overwrites."""
        dated, lines = (
            "updated_at" in self.design.strategy,
            [at for at, row in enumerate(original.rows) if row[2] == BAD],
        )
        return [
            row
            for row, at in zip(rows, lines, strict=True)
            if any(
                later[0] == row[0] and later in original.good and (not dated or later[3] in (row[3], None))
                for later in original.rows[at + 1 :]
            )
        ]

    def _shares(self, rows):
        return [self.design.share(feed, rows) for feed in self.design.feeds]

    def join(self, name, rows):
        original = self.rejects.pop(name)
        if self.design.changes:
            rows = [row for row in rows if row not in self._overtaken(original, rows)]
        self.loads.append(Load(name, rows, original.place, joined=True, follows=original))

    def forget(self, key):
        for load in self.loads:
            load.erased |= {key}

    def unload(self, name):
        self.loads = [load for load in self.loads if load.name != name]
        if self.design.resend != "add":
            self.rejects.pop(name, None)
