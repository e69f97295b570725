"""All that surrounds a file's commit for a feed with hooks, listeners, replies or a remote inbox."""

from collections.abc import Sequence
from dataclasses import replace

from eltkit.engine.dues import hooked_since, open_dues, update_dues
from eltkit.engine.fetched import FetchedFiles
from eltkit.flow.hooking.file_hooks import FileHooks
from eltkit.flow.hooking.post_scripts import run_post_scripts
from eltkit.flow.loading.admission import Attempt
from eltkit.flow.operating.owing import note_dues
from eltkit.flow.publishing.publish import find_destinations, publish
from eltkit.flow.session import Session
from eltkit.history.standings import confirmed_versions
from eltkit.inboxes.inlets import folder_of, kind_of
from eltkit.project.destinations import scripts_of, targets_of
from eltkit.project.feeds import Feed


class Attendant:
    def __init__(self, session: Session, team: Sequence[Feed]) -> None:
        self.session, self.team = session, team
        self.hooks = {feed.name: FileHooks(session, feed) for feed in team if feed.name in session.project.hooks}
        self._stuck: set[str] = set()

    def before_commit(self, attempts: Sequence[Attempt]) -> None:
        session, feed = self.session, self.team[0]
        note_dues(session, attempts)
        if kind_of(feed) == "remote":
            decided = [a for a in attempts if a.result.status != "waiting" and not a.arrival.retried]
            verdicts = {attempt.path.name: attempt.result.status != "failed" for attempt in decided}
            FetchedFiles(session.engine, folder_of(session.project, feed).name).decide(verdicts)

    def report(self) -> None:
        for own in self.hooks.values():
            own.hooks.report()

    def after_commit(self, attempts: Sequence[Attempt], *, more: bool) -> tuple[bool, bool]:
        """Returns whether the `post` scripts succeeded, and whether to go on if `more` files wait."""
        if not self.hooks:
            return True, True
        self._note_paths(attempts)
        failures = run_post_scripts(self.session, self.hooks)
        go_on = not any(own.fatal for own in self.hooks.values())
        if go_on and more:
            loaded = {attempt.feed.name for attempt in attempts if attempt.result.status == "loaded"}
            go_on = self._publish(loaded & self.hooks.keys())
            failures += run_post_scripts(self.session, self.hooks)
        return not failures, go_on and all(hook.on_error != "die" for hook in failures)

    def _note_paths(self, attempts: Sequence[Attempt]) -> None:
        """A script that runs later must find its own file, though others of that name may come in between."""
        engine, results = self.session.engine, [attempt.result for attempt in attempts]
        paths = {(result.feed, result.file, result.file_id): result.path for result in results}
        unplaced = (due for due in open_dues(engine, "post") if "file" in due.details and "path" not in due.details)
        found = ((due, paths.get((due.feed, due.details["file"], due.details["file_id"]))) for due in unplaced)
        update_dues(engine, [replace(due, details=due.details | {"path": path}) for due, path in found if path])

    def may_start(self) -> bool:
        """Whether files may load, or must wait for a target to take an earlier one."""
        session, owed = self.session, set()
        scripts = {due.feed for due in open_dues(session.engine, "post") if due.waits}
        for name, own in self.hooks.items():
            confirmed, table = confirmed_versions(session.journal, name), session.project.table(own.feed)
            behind = (hooked_since(session.engine, table, confirmed.get(target, 0)) for target in self._targets(name))
            owed |= {name} if self._must_take_turns(name) and (name in scripts or any(behind)) else set()
        return self._publish(owed) and all(hook.on_error != "die" for hook in run_post_scripts(session, owed))

    def _must_take_turns(self, name: str) -> bool:
        """Whether a later file could take away rows that a hook in a target, or a `post` script, has yet to see."""
        project, strategy = self.session.project, self.hooks[name].feed.strategy
        in_targets = any(hook.target in self._targets(name) for hook in project.hooks[name])
        return strategy.mode != "append" if in_targets else strategy.deletes and bool(self._targets(name))

    def _targets(self, name: str) -> set[str]:
        """The targets that get each of the feed's files before the next one loads."""
        project, feed = self.session.project, self.hooks[name].feed
        if any(feed.strategy.deletes or hook.on_error == "die" for hook in scripts_of(project, name, "post")):
            return set(targets_of(project, feed))
        return {hook.target or "" for hook in project.hooks[name]} & set(targets_of(project, feed))

    def _publish(self, names: set[str]) -> bool:
        """Hooks must find the table in a target as each file left it, so one file goes out before the next loads.

        If it can't, later files wait, unless they only add rows.
        """
        session = self.session
        for name in sorted(name for name in names - self._stuck if self._targets(name) and not session.dry_run):
            places = [p for p in find_destinations(session.project, [name]) if p.output.name in self._targets(name)]
            first, tested = len(session.report.published), bool(session.project.gates.get(name))
            # A table's tests come after its files, and nothing may go out before them.
            publish(session, [] if tested else places, {name}, adopt=session.intake.adopt)
            if tested or any(result.status == "failed" for result in session.report.published[first:]):
                self._stuck.add(name)
            else:
                self._release_scripts(name, {place.output.name for place in places})
        blocking = sorted(filter(self._must_take_turns, self._stuck))
        session.intake.unfinished.update(blocking)
        for name in blocking:
            session.report.warn(
                "held", "later files wait until the last is published and its hooks have run.", node=name
            )
        return not blocking

    def _release_scripts(self, name: str, targets: set[str]) -> None:
        """Between two files, scripts go ahead of the models, which are built only after the last."""
        own = [due for due in open_dues(self.session.engine, "post") if due.feed == name and due.waits]
        served = [due for due in own if all(wait.target in {"", *targets} for wait in due.waits)]
        update_dues(self.session.engine, [replace(due, waits=()) for due in served])
