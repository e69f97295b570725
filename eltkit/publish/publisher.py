"""Serving one target. Linked tables go in one transaction, and a fault that may pass is tried again."""

import copy
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, TypeVar

import duckdb

from eltkit.backoff import Backoff
from eltkit.engine.changes import ChangeLog
from eltkit.engine.connection import brief
from eltkit.engine.state import ConsumerOffset
from eltkit.errors import MachineError, PassingError, TargetError
from eltkit.project.names import TableName
from eltkit.project.node import Node
from eltkit.publish import changes, succession
from eltkit.publish.blame import blame
from eltkit.publish.destinations import Destination
from eltkit.publish.hand_edits import update_checksums
from eltkit.publish.ownership import owner_of, require_unclaimed
from eltkit.publish.recalled import Recalled
from eltkit.results import Publication
from eltkit.session import Session, explain
from eltkit.targets.base import Delivery, Sent, Standing, TableRefusedError, Target, open_target

if TYPE_CHECKING:
    from eltkit.publish.target_hooks import TargetHooks

T = TypeVar("T")

_BACKOFF = Backoff(0.25, 30)
# A further connection costs about as much as sending this many small tables.
_GROUPS_A_CONNECTION = 3


class Publisher:
    """Serves one target. `lock` guards the engine's own connection, which all publishers share."""

    def __init__(self, session: Session, destination: Destination, lock: threading.Lock, adopt: bool) -> None:
        self.session, self.destination, self.lock, self.adopt = session, destination, lock, adopt
        self.target, self.name = destination.target, destination.output.name
        self._outage: str | None = None
        # The offsets of the tables that have been sent, which are saved in one commit at the end.
        self._unsaved: dict[str, ConsumerOffset] = {}
        # Those of each group's last try.
        self.hooks: dict[str, TargetHooks] = {}
        # Those of the portions that came before.
        self._committed_hooks: list[TargetHooks] = []
        # How the tables stood at the start, if publishing one can't affect another. Each serves for one try.
        self._unrelated: dict[TableName, Standing] = {}

    def publish(self, names: set[str], *, repair: bool = False) -> list[Publication]:
        """With `repair`, the cursors are not trusted: whole tables are matched against the engine's."""
        groups = self.session.project.graph.linked_groups(names)
        with self.lock:
            for node in (node for group in groups for node in group):
                succession.stamp(self.session, node)
        waiting, outcomes = SimpleQueue[int | None](), dict[int, list[Publication]]()

        def serve(publisher: Publisher) -> None:
            while (at := waiting.get()) is not None:
                start = time.perf_counter()
                self.session.observer.progress(f"Publishing to {self.name}", len(outcomes), None)
                outcomes[at] = outcome = publisher._publish_group(groups[at], settled, repair)
                share = (time.perf_counter() - start) / lanes / sum(own.rows_sent + 1 for own in outcome)
                for result in outcome:
                    result.seconds = share * (result.rows_sent + 1)

        # The target is closed first, since a pooler may keep the other connections waiting for this one.
        with ThreadPoolExecutor() as pool, closing(self.target):
            nodes = [node for group in groups for node in group]
            settled = self._survey(nodes) if len(names) > 1 and not repair else set()
            lanes = self._lanes(sum(any(node.name not in settled for node in group) for group in groups))
            for at in [*range(len(groups)), *[None] * lanes]:
                waiting.put(at)
            others = [pool.submit(self._beside, serve, nodes[0]) for _ in range(lanes - 1)]
            serve(self)
        for other in others:
            other.result()
        results, self._unrelated = [result for at in range(len(groups)) for result in outcomes[at]], {}
        # If this is lost, the log only keeps its entries until the next publish.
        with self.lock, suppress(duckdb.Error):
            self.follow(self._unsaved)
        self._unsaved = {}
        return results

    def _lanes(self, due: int) -> int:
        """How many connections are to send so many groups."""
        most = self.target.most_connections if self._unrelated else 1
        return max(min(most, due // _GROUPS_A_CONNECTION), 1)

    def _beside(self, serve: Callable[["Publisher"], None], node: Node) -> None:
        """Take a share of the work on a connection of its own, if the target grants one."""
        other = copy.copy(self)
        other.target = open_target(self.destination.output, self.session.project.root)
        self.target.share_with(other.target)
        with closing(other.target):
            try:
                other.target.inspect(node.table_in(self.target.schema))
            except TargetError:
                return
            serve(other)

    @property
    def _has_hooks(self) -> bool:
        return any(hook.target == self.name for own in self.session.project.hooks.values() for hook in own)

    def _survey(self, nodes: Sequence[Node]) -> set[str]:
        """Those that the target is known to have already. Any fault is left for its own table's turn."""
        engine, project = self.session.engine, self.session.project
        settled, followers, tables = set(), {}, {node.name: node.table_in(self.target.schema) for node in nodes}
        try:
            standings = self.target.survey(list(tables.values())) if isinstance(self.target, Target) else {}
        except Exception:
            return set()
        related = self._has_hooks or any(own.referenced or own.intercepts for own in standings.values())
        self._unrelated = dict(standings) if standings and self.target.most_connections > 1 and not related else {}
        with self.lock:
            for node in nodes if standings else ():
                standing, state = standings[tables[node.name]], engine.state(project.table(node))
                cursor = standing.cursor
                if cursor and state.knows(cursor.version, cursor.token):
                    followers[node.name] = ConsumerOffset(cursor.version, state.version, cursor.adopted)
                    if changes.is_current(engine, project.table(node), standing, node.grants):
                        settled.add(node.name)
                elif not standing.has_rows:
                    followers[node.name] = ConsumerOffset(state.version, state.version, awaits_whole=True)
            # One commit, where each table's turn would make its own.
            with suppress(duckdb.Error):
                self.follow(followers)
        return settled

    def report(self, results: Sequence[Publication]) -> None:
        """On the session's own thread."""
        while self._committed_hooks:
            self._committed_hooks.pop(0).report()
        while self.hooks:
            self.hooks.pop(next(iter(self.hooks))).report()
        self.session.finished(results)

    def _publish_group(self, group: list[Node], settled: set[str], repair: bool) -> list[Publication]:
        refusal = None
        try:
            if not self._outage:
                return self.persistently(lambda: self._send(group, settled, repair))
            problem = self._outage
        except TableRefusedError as error:
            refusal, problem = error, str(error)
        except (TargetError, MachineError) as error:
            problem = f"{str(error).removesuffix('.')}. The rows are safe in the engine, and the next run sends them."
            self._outage = problem if isinstance(error, TargetError) and error.whole_target else None
        except duckdb.Error as error:
            problem = f"the engine can't hand over the rows: {brief(error)}"
        except Exception as error:
            problem = explain(error)
        return [self._failure(node, problem, refusal) for node in group]

    def _failure(self, node: Node, problem: str, refusal: TableRefusedError | None) -> Publication:
        result = Publication(target=self.name, table=node.table, status="failed")
        if refusal and refusal.table and refusal.table != node.table_in(self.target.schema):
            result.message = f"held back, with {refusal.table.name}."
        else:
            result.message = self.destination.output.scrub(problem)
            result.refused, result.file_id = refusal is not None, refusal.file_id if refusal else None
            result.cause = refusal.cause if refusal and refusal.by_rows else None
        return result

    def persistently(self, action: Callable[[], T]) -> T:
        for tries in range(self.destination.retries):
            try:
                return action()
            except PassingError:
                time.sleep(_BACKOFF.pause(tries + 1))
        return action()

    def _send(self, group: list[Node], settled: set[str], repair: bool) -> list[Publication]:
        results = {node.name: Publication(target=self.name, table=node.table, status="unchanged") for node in group}
        due = [node for node in group if node.name not in settled]
        goes_on = False
        while due:
            transfers, due = self._transfer(due, repair, goes_on=goes_on), []
            for name, delivery, sent in transfers:
                if delivery.portion and delivery.portion.filling:
                    due.append(self.session.project.graph.nodes[name])
                else:
                    self._unsaved[name] = ConsumerOffset(delivery.version, delivery.version, sent.adopted)
                result = results[name]
                result.status = "published"
                result.rows_sent += sent.rows
                result.rows_deleted += sent.deleted
                warnings = (f"{self.name}: {text}." for text in sent.warnings)
                self.session.report.warn("target", *warnings, target=self.name)
            if goes_on := bool(due):
                self._committed_hooks += self.hooks.values()
                self.hooks.clear()
                self.session.observer.progress(f"Filling {due[0].table} in {self.name} from the archive", 0, None)
        return list(results.values())

    def recalled(self, node: Node) -> Recalled:
        return Recalled(self.session, node, self.target, self.name, self.lock)

    def _transfer(self, nodes: list[Node], repair: bool, *, goes_on: bool) -> list[tuple[str, Delivery, Sent]]:
        """Planned afresh at each try, since a commit whose answer was lost may have gone through."""
        with self.lock:
            reader = self.session.engine.reader()
        with ExitStack() as stack, closing(reader):
            for node in nodes:
                stack.enter_context(self.recalled(node).dropping())
            planned = {node.name: own for node in nodes if (own := self._plan(reader, node, repair, goes_on=goes_on))}
            try:
                sent = self._deliver(planned) if planned else []
            except TableRefusedError as error:
                raise blame(self.session, self.target, planned, error, self.lock) from None
        return list(zip(planned, planned.values(), sent, strict=True))

    def _deliver(self, planned: Mapping[str, Delivery]) -> list[Sent]:
        if not self._has_hooks:
            return self.target.publish(list(planned.values()))
        from eltkit.publish.target_hooks import TargetHooks, calls_for

        with self.lock:
            calls = list(calls_for(self.session, planned))
        hooks = self.hooks[next(iter(planned))] = TargetHooks(self.session, self.name, self.target.schema, calls)
        return self.target.publish(list(planned.values()), before=hooks.before, after=hooks.after)

    def _plan(self, reader: duckdb.DuckDBPyConnection, node: Node, repair: bool, *, goes_on: bool) -> Delivery | None:
        engine, source, table = self.session.engine, self.session.project.table(node), node.table_in(self.target.schema)
        try:
            standing = self._unrelated.pop(table, None) or self.target.inspect(table)
            with self.lock:
                state = engine.state(source)
            if state.former and not (standing.exists or standing.cursor) and isinstance(self.target, Target):
                self.target.rename(TableName(table.schema, state.former), table, state.knows)
                standing = self.target.inspect(table)
            with self.lock:
                ours = standing.cursor and state.knows(standing.cursor.version, standing.cursor.token)
                if not (ours or self.adopt):
                    require_unclaimed(self.session, standing)
                succeeds = partial(succession.succeeds, self.session, self.target, node)
                whole = changes.whole_delivery(engine, reader, node, source, table, standing)
                whole = replace(whole, owner=owner_of(self.session))
                whole = replace(
                    whole, adopt=changes.adoption(engine, source, standing, adopt=self.adopt, succeeds=succeeds)
                )
                if (held := standing.cursor) and whole.from_files and not state.knows(held.version, held.token):
                    whole = replace(whole, recovered=True)
                by_any_key = getattr(self.target, "takes_any_key", False) and not repair
                needed = changes.narrowed(engine, source, whole, standing, by_any_key=by_any_key)
                delivery = whole if repair and (not needed or needed.scope == "delta") else needed
                cursor, takes_whole = standing.cursor, bool(delivery and delivery.scope != "delta")
                has = cursor.version if cursor and delivery and not takes_whole else whole.version
                if cursor and "filling" in cursor.notes and state.knows(cursor.version, cursor.token):
                    # The log must go on showing whether the portions that it has are still right.
                    has = cursor.version
                detailed = bool(whole.adopt or (cursor and cursor.adopted))
                # Before the send, so that the version is known again after any crash.
                self.follow({node.name: ConsumerOffset(has, whole.version, detailed, takes_whole)})
            return delivery and self.recalled(node).complete(delivery, standing, repair=repair, goes_on=goes_on)
        except TableRefusedError as error:
            error.table = table
            raise

    def follow(self, followers: Mapping[str, ConsumerOffset]) -> None:
        """Save how far the target has read each of these nodes, so that their logs keep what it needs."""
        engine, project = self.session.engine, self.session.project
        tables = {project.table(project.graph.nodes[name]): follower for name, follower in followers.items()}
        if moved := {
            table: new for table, new in tables.items() if engine.state(table).followers.get(self.name) != new
        }:
            with engine.transaction():
                for table, follower in moved.items():
                    ChangeLog(engine, table).follow(self.name, follower)


def publish(session: Session, destinations: Sequence[Destination], names: set[str], *, adopt: bool) -> None:
    lock = threading.Lock()
    jobs = [(Publisher(session, place, lock, adopt), place.unsent(session, names)) for place in destinations]
    if sending := {name for _, nodes in jobs for name in nodes}:
        update_checksums(session, sending)
    with ThreadPoolExecutor(max(len(jobs), 1)) as pool:
        for publisher, work in [(own, pool.submit(own.publish, nodes)) for own, nodes in jobs]:
            publisher.report(work.result())
