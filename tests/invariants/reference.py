"""What a feed should hold after any series of deliveries, in plain Python, as the docs describe it.

A row is (k, a, b, day). One whose `b` is BAD breaks a rule.
"""

from dataclasses import dataclass, field

from tests.support.plain_modes import Plain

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

    @property
    def mode(self):
        return self.strategy["mode"]

    @property
    def deletes(self):
        return self.mode == "replace" or "hard_deletes" in self.strategy

    @property
    def feeds(self):
        return ("t", "u") if self.shared else ("t",)

    def share(self, feed, rows):
        return [row for row in rows if not self.shared or (row[0] < 3) == (feed == "t")]


@dataclass
class Load:
    """An accepted file, or rows that were set aside from one and have joined it. `place` is its turn."""

    name: str
    rows: list
    place: int
    joined: bool = False
    forced: bool = False

    @property
    def good(self):
        return [row for row in self.rows if row[2] != BAD]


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
        """The feed's accepted files, applied in order. Where the first row or the clock decides, as they came."""
        design, plain = self.design, Plain(**self.design.strategy)
        as_they_came = design.mode == "insert_new" or (design.mode == "scd2" and not plain.dated)
        order = sorted(enumerate(self.loads), key=lambda pair: pair[0] if as_they_came else self._turn(*pair))
        for _, load in order:
            shaped = [(k, a.upper() if a and "intermediate" in design.hooks else a, *rest) for k, a, *rest in load.good]
            plain.load(design.share(feed, shaped))
        return plain

    def _turn(self, number, load):
        """A forced file goes after all that had come by then."""
        return max(own.place for own in self.loads[: number + 1]) if load.forced else load.place, number

    def rows(self, feed):
        """What the feed's table holds, less its ids and its load times."""
        plain = self.replayed(feed)
        if self.design.mode != "scd2":
            return [row[:4] for row in plain.table()]
        return plain.dated_history() if plain.dated else [(*row[:4], row[5]) for row in plain.history()]

    def named(self, name):
        return [load for load in self.loads if load.name == name and not load.joined]

    def verdicts(self, name, rows, *, force=False):
        """The statuses that a file may get. Only one that returns to an earlier place has a choice."""
        design, known = self.design, self.named(name)
        if known and known[-1].rows == rows:
            return {"duplicate"}
        if design.mode == "append" and known and not design.resend:
            return {"failed"}
        twins = [load for load in self.loads if load.rows == rows and load.name != name and not load.joined]
        if design.mode == "append" and design.resend != "add" and rows and twins and not design.parts:
            return {"failed"}
        if any(self._breaks(feed, design.share(feed, rows), known) for feed in design.feeds):
            return {"failed"}
        return (
            {"loaded", "failed"} if name in self.held and self._is_late(self.held[name]) and not force else {"loaded"}
        )

    def _breaks(self, feed, rows, known):
        design, bad = self.design, sum(row[2] == BAD for row in rows)
        if design.deletes:
            at_stake = self.rows(feed)
        else:
            at_stake = design.resend == "replace" and any(design.share(feed, load.rows) for load in known)
        return bad > design.max_errors or bool(at_stake and bad == len(rows))

    def _is_late(self, place):
        return self.design.mode not in ("append", "insert_new") and any(load.place > place for load in self.loads)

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
        self.loads.append(load := Load(name, rows, place, forced=force))
        if len(load.good) < len(rows):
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
        rivals = [old for old in original.good for new in rows if old[0] == new[0] and old != new]
        if rivals and not dated and self.design.mode != "insert_new" and not self._is_late(original.place):
            return {"failed"}
        return {"loaded", "failed"} if rivals or self._is_late(original.place) else {"loaded"}

    def _shares(self, rows):
        return [self.design.share(feed, rows) for feed in self.design.feeds]

    def join(self, name, rows):
        self.loads.append(Load(name, rows, self.rejects.pop(name).place, joined=True))

    def unload(self, name):
        self.loads = [load for load in self.loads if load.name != name]
        if self.design.resend != "add":
            self.rejects.pop(name, None)
