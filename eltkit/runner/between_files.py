"""What happens between two files of a feed that has hooks: its `post` scripts, and a publish if they need one."""

from collections.abc import Sequence
from dataclasses import replace

from eltkit.engine.pending import PendingAction, PostScripts, hooked_since, pending_actions, update_pending
from eltkit.hooks.executor import run_post_scripts
from eltkit.project.destinations import scripts_of, targets_of
from eltkit.project.feeds import Feed
from eltkit.publish.destinations import find_destinations
from eltkit.publish.publisher import publish
from eltkit.results import FileResult
from eltkit.session import Session


class BetweenFiles:
    """The hooked feeds of one load. Their hooks must find the table in a target as each file left it.

    So one file goes out before the next loads. If it can't, later files wait, unless they take no rows away.
    """

    def __init__(self, session: Session, team: Sequence[Feed], *, adopt: bool) -> None:
        self.session, self.project, self.adopt = session, session.project, adopt
        self.feeds = {feed.name: feed for feed in team if feed.name in session.project.hooks}
        self.scripts_passed = True
        self._unpublished: set[str] = set()

    def before_first(self) -> bool:
        """Catch up with a file that an earlier run could not publish. Returns whether more may load."""
        behind = {name for name in self.feeds if self._must_take_turns(name) and self._is_behind(name)}
        return self._publish(behind) and self._run_scripts()

    def after(self, results: Sequence[FileResult], *, more: bool) -> bool:
        """Follow up a batch that is committed. Returns whether to go on, if `more` files wait."""
        self._note_paths(results)
        if not self._run_scripts():
            return False
        loaded = {result.feed or "" for result in results if result.status == "loaded"}
        return not more or (self._publish(loaded & self.feeds.keys()) and self._run_scripts())

    def _run_scripts(self) -> bool:
        failures = run_post_scripts(self.session, self.feeds)
        self.scripts_passed &= not failures
        return all(hook.on_error != "die" for hook in failures)

    def _scripts(self, name: str) -> list[PendingAction[PostScripts]]:
        return [action for action in pending_actions(self.session.engine, PostScripts) if action.feed == name]

    def _note_paths(self, results: Sequence[FileResult]) -> None:
        """A script that runs later must find its own file, though others of that name may come in between."""
        placed = [
            replace(action, details=replace(action.details, path=result.path))
            for result in results
            for action in self._scripts(result.feed or "")
            if result.path and action.details == PostScripts(result.file, result.file_id)
        ]
        update_pending(self.session.engine, placed)

    def _is_behind(self, name: str) -> bool:
        engine, table = self.session.engine, self.project.table(self.feeds[name])
        unsent = (hooked_since(engine, table, engine.state(table).version_in(target)) for target in self._targets(name))
        return any(action.waits for action in self._scripts(name)) or any(unsent)

    def _must_take_turns(self, name: str) -> bool:
        """Whether a later file could take away rows that a hook in a target, or a `post` script, has yet to see."""
        strategy, targets = self.feeds[name].strategy, self._targets(name)
        if any(hook.target in targets for hook in self.project.hooks[name]):
            return strategy.mode != "append"
        return strategy.deletes and bool(targets)

    def _targets(self, name: str) -> set[str]:
        """The targets that get each of the feed's files before the next one loads."""
        feed = self.feeds[name]
        targets = set(targets_of(self.project, feed))
        if any(feed.strategy.deletes or hook.on_error == "die" for hook in scripts_of(self.project, name, "post")):
            return targets
        return {hook.target or "" for hook in self.project.hooks[name]} & targets

    def _publish(self, names: set[str]) -> bool:
        """Returns whether later files may load."""
        for name in sorted(names - self._unpublished):
            if self._targets(name) and not self.session.dry_run and not self._send(name):
                self._unpublished.add(name)
        held = sorted(filter(self._must_take_turns, self._unpublished))
        for name in held:
            cause = "later files wait until the last is published and its hooks have run."
            self.session.report.warn("held", cause, node=name)
        return not held

    def _send(self, name: str) -> bool:
        # A table's tests come after its files, and nothing may go out before them.
        if self.project.tests_by_node.get(name):
            return False
        session, targets, first = self.session, self._targets(name), len(self.session.report.published)
        destinations = [own for own in find_destinations(self.project, [name]) if own.output.name in targets]
        publish(session, destinations, {name}, adopt=self.adopt)
        if any(result.status == "failed" for result in session.report.published[first:]):
            return False
        # Between two files, scripts go ahead of the models, which are built only after the last.
        served = [own for own in self._scripts(name) if all(wait.target in {"", *targets} for wait in own.waits)]
        update_pending(session.engine, [replace(action, waits=()) for action in served if action.waits])
        return True
