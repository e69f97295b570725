"""Gathering files into units that pass or fail together: a delivery, or one file that several feeds share."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain

from eltkit.engine.receipts import Receipt
from eltkit.errors import plural
from eltkit.flow.loading.admission import Attempt, attempts_for
from eltkit.flow.loading.arrivals import Arrival, failed_in
from eltkit.flow.loading.feed_tables import receipts_of
from eltkit.flow.session import Session
from eltkit.project.feeds import Feed
from eltkit.project.routing import delivery_name, natural_order
from eltkit.readers.content import Content
from eltkit.results import Report


@dataclass
class Unit:
    """`lacks` says why it must wait."""

    attempts: list[Attempt] = field(default_factory=list)
    lacks: str | None = None

    @property
    def steps(self) -> dict[str, list[Attempt]]:
        """The attempts, by feed."""
        steps = defaultdict[str, list[Attempt]](list)
        for attempt in self.attempts:
            steps[attempt.feed.name].append(attempt)
        return steps


def gather(session: Session, team: Sequence[Feed], arrivals: Sequence[Arrival]) -> list[Unit]:
    """The units, in the order of their first files."""
    if not team[0].delivery:
        return [Unit(attempts_for(arrival, session.project)) for arrival in arrivals]
    return _Deliveries(session, team).gather(arrivals)


class _Deliveries:
    """The files of a delivery share one place in line. That is how they find each other after a failure or a crash."""

    def __init__(self, session: Session, team: Sequence[Feed]) -> None:
        self.session, self.team = session, team
        self.receipts = {feed.name: receipts_of(session, feed) for feed in team}
        self.failures = {name: own.failures() for name, own in self.receipts.items()}
        self.unarchived = {receipt.file: receipt for own in self.receipts.values() for receipt in own.unarchived()}

    def gather(self, arrivals: Sequence[Arrival]) -> list[Unit]:
        groups: dict[object, dict[tuple[str, str], Arrival]] = defaultdict(dict)
        for arrival in arrivals:
            key, identity = self._key(arrival), (arrival.route.feed.name, arrival.route.name)
            # A file that is sent again takes the place of the failed one.
            while identity in groups[key] and not groups[key][identity].retried:
                key = key, "again"
            groups[key][identity] = arrival
        for arrival in self._failed():
            group, identity = groups.get(self._key(arrival)), (arrival.route.feed.name, arrival.route.name)
            if group and identity not in group:
                group[identity] = Arrival(arrival.path, arrival.route, True, any(a.force for a in group.values()))
        return [
            self._unit(sorted(group.values(), key=lambda a: natural_order(a.path.name))) for group in groups.values()
        ]

    def _name(self, file: str) -> str | None:
        return delivery_name(self.team[0], file)

    def _key(self, arrival: Arrival) -> object:
        route, name = arrival.route, self._name(arrival.path.name)
        if route.original or name == "":
            return arrival.path
        if stranded := self._stranded(arrival):
            return "loaded", stranded.place
        failure = self.failures[route.feed.name].get(route.name)
        return name or ("failed", failure.place if failure and (failure.open or arrival.retried) else None)

    def _stranded(self, arrival: Arrival) -> Receipt | None:
        """The receipt of a file that was committed, but not archived."""
        found = self.unarchived.get(arrival.path.name)
        return found if found and found.digest == Content(arrival.path, arrival.route.feed.layout).digest else None

    def _failed(self) -> list[Arrival]:
        folders = {feed.fail for feed in self.team} if any(self.failures.values()) else ()
        found = (failed_in(self.session.project.root / folder, list(self.team), Report()) for folder in folders)
        return [
            arrival
            for arrival in chain(*found)
            if (failure := self.failures[arrival.route.feed.name].get(arrival.route.name)) and failure.open
        ]

    def _unit(self, arrivals: list[Arrival]) -> Unit:
        unit = Unit([attempt for arrival in arrivals for attempt in attempts_for(arrival, self.session.project)])
        name, parts = self._name(arrivals[0].path.name), self.team[0].parts
        if arrivals[0].route.original or self._stranded(arrivals[0]):
            return unit
        present = {attempt.name for attempt in unit.attempts}
        alike = [receipt for own in self.receipts.values() for receipt in own.mentioning(name)] if name else []
        earlier = [receipt for receipt in alike if self._name(receipt.file) == name and receipt.name not in present]
        if (count := len(present | {receipt.name for receipt in earlier})) < parts and name != "":
            files = ", ".join(arrival.path.name for arrival in arrivals[:5])
            unit.lacks = f"A delivery waits, with {count} of its {plural(parts, 'part')}: {files}."
        for attempt in (attempt for attempt in unit.attempts if attempt.feed.strategy.deletes):
            if loaded := [receipt.file for receipt in earlier if receipt.feed == attempt.feed.name]:
                attempt.findings.fail(
                    f"its delivery was loaded already, and alone it would take away the rows of {loaded[0]}. "
                    "Send all the files again.",
                    advice="With parts in rules.csv, a delivery waits until it is complete.",
                )
        return unit
