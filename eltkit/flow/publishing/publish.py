"""Sending each target what it lacks. Targets are served side by side, and linked tables go in one transaction."""

import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeVar

import duckdb

from eltkit import plugins
from eltkit.engine.changes import ChangeLog
from eltkit.engine.connection import brief
from eltkit.engine.state import Follower
from eltkit.errors import MachineError, PassingError, TargetError
from eltkit.flow.loading.feed_tables import awaits_first_file
from eltkit.flow.publishing import deliveries
from eltkit.flow.publishing.blame import blame
from eltkit.flow.session import Session
from eltkit.project import values
from eltkit.project.destinations import targets_of
from eltkit.project.feeds import Feed
from eltkit.project.models import Model
from eltkit.project.node import Node
from eltkit.project.profiles import Output
from eltkit.project.project import Project
from eltkit.results import Publication
from eltkit.targets.base import Delivery, Sent, TableRefusedError, Target, open_target

if TYPE_CHECKING:
    from eltkit.flow.hooking.target_hooks import TargetHooks

T = TypeVar("T")

_RETRIES = 3
_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 30.0


@dataclass(frozen=True)
class Destination:
    """`early` has the nodes that were sent ahead of a pushed-down model: the token of each, or None if that failed."""

    output: Output
    target: Target
    retries: int
    nodes: frozenset[str]
    early: dict[str, str | None] = field(default_factory=dict)

    def unsent(self, session: Session, names: Collection[str]) -> set[str]:
        project = session.project
        tokens = ((name, session.engine.state(project.table(project.graph.nodes[name])).token) for name in self.early)
        return from_engine(session, self, names) - {name for name, token in tokens if self.early[name] in (None, token)}


def wanted_by(project: Project, names: Collection[str]) -> dict[str, set[str]]:
    """The nodes that each target takes, by its name."""
    wanted = dict[str, set[str]]()
    for node in (project.graph.nodes[name] for name in names):
        for name in targets_of(project, node):
            wanted.setdefault(name, set()).add(node.name)
    return wanted


def is_pushed(node: Node) -> bool:
    """Whether it runs in a target that is a database. A view does not: it is inlined in the models that read it."""
    asked = node.storage.runs_on == "target" or node.storage.dialect != "duckdb"
    return asked and isinstance(node, Model) and node.stores_rows and node.kind != "seed"


def from_engine(session: Session, place: Destination, names: Collection[str]) -> set[str]:
    """Those that have a table to send there. Of a model that runs there, it takes only the rows that it gave."""
    project, wanted = session.project, place.nodes.intersection(names)
    if place.output is project.profile.target and getattr(place.target, "runs_models", False):
        pushed = (node for name in wanted if is_pushed(node := project.graph.nodes[name]))
        recipes = ((node.name, session.engine.state(project.table(node)).recipe) for node in pushed)
        wanted -= {name for name, recipe in recipes if recipe.get("fetched") != place.output.name}
    return publishable(session, wanted)


def find_destinations(project: Project, names: Collection[str], *, dry_run: bool = False) -> list[Destination]:
    """The targets for these nodes, with their settings checked. A dry run checks only what needs no credential."""
    profile, wanted, destinations = project.profile, wanted_by(project, names), []
    for output in (output for name, output in profile.outputs.items() if name in wanted):
        plugins.require("targets", output.type, output.raw.place_of("type"))
        if not dry_run:
            destinations.append(destination(project, output, wanted[output.name]))
    return destinations


def destination(project: Project, output: Output, nodes: Collection[str]) -> Destination:
    given = values.parse_settings({"retries": output.get("retries")}, {"retries": values.count}, output.place)
    return Destination(output, open_target(output, project.root), given.get("retries", _RETRIES), frozenset(nodes))


def publishable(session: Session, names: Collection[str]) -> set[str]:
    """Those of the nodes that have a table to send, and one for each table."""
    tables = {}
    for node in session.project.graph.in_order(set(names)):
        table = session.project.table(node)
        has_columns = (
            not awaits_first_file(session, node) if isinstance(node, Feed) else session.engine.state(table).columns
        )
        if has_columns and session.engine.kind(table):
            tables[table.id] = node.name
    return set(tables.values())


def publish(session: Session, destinations: Sequence[Destination], names: set[str], *, adopt: bool) -> None:
    lock = threading.Lock()
    jobs = [(Publisher(session, place, lock, adopt), place.unsent(session, names)) for place in destinations]
    with ThreadPoolExecutor(max(len(jobs), 1)) as pool:
        for publisher, work in [(publisher, pool.submit(publisher.publish, nodes)) for publisher, nodes in jobs]:
            publisher.report(work.result())


class Publisher:
    """Serves one target. `lock` guards the engine's own connection, which all publishers share."""

    def __init__(self, session: Session, destination: Destination, lock: threading.Lock, adopt: bool) -> None:
        self.session, self.destination, self.lock, self.adopt = session, destination, lock, adopt
        self.target, self.name = destination.target, destination.output.name
        self._outage: str | None = None
        # Those of each group's last try.
        self.hooks: dict[str, TargetHooks] = {}

    def publish(self, names: set[str], *, repair: bool = False) -> list[Publication]:
        """With `repair`, the cursors are not trusted: whole tables are matched against the engine's."""
        results: list[Publication] = []
        with closing(self.target):
            for group in self.session.project.graph.linked_groups(names):
                start = time.perf_counter()
                self.session.observer.progress(f"Publishing to {self.name}", len(results), None)
                outcome = self._publish_group(group, repair)
                for result in outcome:
                    result.seconds = (
                        (time.perf_counter() - start) * (result.rows_sent + 1) / sum(r.rows_sent + 1 for r in outcome)
                    )
                results += outcome
        return results

    def report(self, results: Sequence[Publication]) -> None:
        """On the session's own thread."""
        while self.hooks:
            self.hooks.pop(next(iter(self.hooks))).report()
        self.session.finished(results)

    def _publish_group(self, group: list[Node], repair: bool) -> list[Publication]:
        refusal = None
        try:
            if not self._outage:
                return self.persistently(lambda: self._send(group, repair))
            problem = self._outage
        except TableRefusedError as error:
            refusal, problem = error, str(error)
        except (TargetError, MachineError) as error:
            problem = f"{error} The rows are safe in the engine, and the next run sends them."
            self._outage = problem if isinstance(error, TargetError) and error.whole_target else None
        except duckdb.Error as error:
            problem = f"the engine can't hand over the rows: {brief(error)}"
        return [self._failure(node, problem, refusal) for node in group]

    def _failure(self, node: Node, problem: str, refusal: TableRefusedError | None) -> Publication:
        result = Publication(target=self.name, table=node.table, status="failed")
        if refusal and refusal.table and refusal.table != node.table_in(self.target.schema):
            result.message = f"held back, with {refusal.table.name}."
        else:
            result.message = self.destination.output.scrub(problem)
            result.refused, result.file_id = refusal is not None, refusal.file_id if refusal else None
        return result

    def persistently(self, action: Callable[[], T]) -> T:
        for tries in range(self.destination.retries):
            try:
                return action()
            except PassingError:
                time.sleep(min(_FIRST_PAUSE * 2**tries, _LONGEST_PAUSE))
        return action()

    def _send(self, group: list[Node], repair: bool) -> list[Publication]:
        """Planned afresh at each try, since a commit whose answer was lost may have gone through."""
        results = {node.name: Publication(target=self.name, table=node.table, status="unchanged") for node in group}
        with self.lock:
            reader = self.session.engine.reader()
        with closing(reader):
            planned = {node.name: delivery for node in group if (delivery := self._plan(reader, node, repair))}
            try:
                sent = self._deliver(reader, planned) if planned else []
            except TableRefusedError as error:
                raise blame(self.session, self.target, planned, error, self.lock) from None
        followers = {}
        for (name, delivery), outcome in zip(planned.items(), sent, strict=True):
            followers[name] = Follower(delivery.version, delivery.version, outcome.adopted)
            results[name] = replace(
                results[name], status="published", rows_sent=outcome.rows, rows_deleted=outcome.deleted
            )
            self.session.report.warnings += [f"{self.name}: {warning}." for warning in outcome.warnings]
        with self.lock:
            self._follow(followers)
            for table in map(self.session.project.table, group):
                self.session.delivered[table.id, self.name] = self.session.engine.state(table).version
        return list(results.values())

    def _deliver(self, reader: duckdb.DuckDBPyConnection, planned: Mapping[str, Delivery]) -> list[Sent]:
        if not any(hook.target == self.name for own in self.session.project.hooks.values() for hook in own):
            return self.target.publish(list(planned.values()))
        from eltkit.flow.hooking.target_hooks import TargetHooks, calls_for

        with self.lock:
            calls = list(calls_for(self.session, reader, planned))
        hooks = self.hooks[next(iter(planned))] = TargetHooks(self.session, self.name, self.target.schema, calls)
        return self.target.publish(list(planned.values()), before=hooks.before, after=hooks.after)

    def _plan(self, reader: duckdb.DuckDBPyConnection, node: Node, repair: bool) -> Delivery | None:
        engine, source, table = self.session.engine, self.session.project.table(node), node.table_in(self.target.schema)
        try:
            standing = self.target.inspect(table)
            with self.lock:
                whole = deliveries.whole_delivery(engine, reader, node, source, table, standing)
                whole = replace(whole, adopt=deliveries.adoption(engine, source, standing, adopt=self.adopt))
                needed = deliveries.narrowed(engine, reader, source, whole, standing)
                delivery = whole if repair and (not needed or needed.scope == "delta") else needed
                cursor = standing.cursor
                has = cursor.version if cursor and delivery and delivery.scope == "delta" else whole.version
                # Before the send, so that the version is known again after any crash.
                self._follow(
                    {node.name: Follower(has, whole.version, bool(whole.adopt or (cursor and cursor.adopted)))}
                )
        except TableRefusedError as error:
            error.table = table
            raise
        return delivery

    def _follow(self, followers: Mapping[str, Follower]) -> None:
        engine, project = self.session.engine, self.session.project
        tables = {project.table(project.graph.nodes[name]): follower for name, follower in followers.items()}
        if moved := {
            table: new for table, new in tables.items() if engine.state(table).followers.get(self.name) != new
        }:
            with engine.transaction():
                for table, follower in moved.items():
                    ChangeLog(engine, table).follow(self.name, follower)
