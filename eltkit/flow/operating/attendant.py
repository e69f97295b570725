"""All that surrounds a file's commit for a feed with hooks, listeners, replies or a remote inbox."""

from collections.abc import Sequence

from eltkit.engine.dues import clear_dues, hooked_since, open_dues
from eltkit.engine.fetched import FetchedFiles
from eltkit.flow.hooking.file_hooks import FileHooks
from eltkit.flow.hooking.hook_sql import Subject
from eltkit.flow.hooking.hooks import Hooks
from eltkit.flow.loading.admission import Attempt
from eltkit.flow.operating.owing import note_dues
from eltkit.flow.publishing.publish import find_destinations, publish
from eltkit.flow.session import Session
from eltkit.history.standings import confirmed_versions
from eltkit.inboxes.inlets import folder_of, kind_of
from eltkit.project.destinations import targets_of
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
        failures = self._run_post_scripts({attempt.result.file: attempt.result.path for attempt in attempts})
        if "die" in failures or any(own.fatal for own in self.hooks.values()):
            return not failures, False
        loaded = {attempt.feed.name for attempt in attempts if attempt.result.status == "loaded"}
        return not failures, not more or self._publish({name for name in loaded if name in self.hooks})

    def _run_post_scripts(self, paths: dict[str, str | None]) -> list[str]:
        """Those that are owed, even from before a crash. Returns the `on_error` of each that failed."""
        session, failures = self.session, []
        for due in (due for due in open_dues(session.engine, "post") if due.feed in self.hooks):
            feed, file = self.hooks[due.feed].feed, due.details["file"]
            folders = (session.project.root / feed.archive, folder_of(session.project, feed))
            places = [folder / name for folder in folders for name in (file, f"{file}.gz")]
            known = paths.get(file)
            path = session.project.root / known if known else next((p for p in places if p.exists()), places[0])
            hooks = Hooks(session, feed)
            if error := hooks.after_commit(Subject(file, path, due.details["file_id"])):
                failures.append(error.hook.on_error)
            hooks.report()
            clear_dues(session.engine, [due])
        return failures

    def may_start(self) -> bool:
        """Whether files may load, or must wait for a target to take an earlier one."""
        session, owed = self.session, set()
        for name, own in self.hooks.items():
            confirmed, table = confirmed_versions(session.journal, name), session.project.table(own.feed)
            behind = (hooked_since(session.engine, table, confirmed.get(target, 0)) for target in self._targets(name))
            owed |= {name} if own.feed.strategy.mode != "append" and any(behind) else set()
        return self._publish(owed)

    def _targets(self, name: str) -> set[str]:
        project = self.session.project
        return {hook.target or "" for hook in project.hooks[name]} & set(targets_of(project, self.hooks[name].feed))

    def _publish(self, names: set[str]) -> bool:
        """A target's hooks must find the table as each file left it, so one file goes out before the next loads.

        If it can't, later files wait, unless they only add rows.
        """
        session = self.session
        for name in sorted(name for name in names - self._stuck if self._targets(name) and not session.dry_run):
            places = [p for p in find_destinations(session.project, [name]) if p.output.name in self._targets(name)]
            first, tested = len(session.report.published), bool(session.project.gates.get(name))
            # A table's tests come after its files, and nothing may go out before them.
            publish(session, [] if tested else places, {name}, adopt=False)
            if tested or any(result.status == "failed" for result in session.report.published[first:]):
                self._stuck.add(name)
        blocking = sorted(name for name in self._stuck if self.hooks[name].feed.strategy.mode != "append")
        session.intake.unfinished.update(blocking)
        session.report.warnings += [
            f"{n}: later files wait until a target's hooks have run for the last." for n in blocking
        ]
        return not blocking
