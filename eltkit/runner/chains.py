"""`next`: which feeds and jobs run only because another has succeeded."""

from collections.abc import Mapping
from dataclasses import dataclass

from eltkit.engine.engine import Engine
from eltkit.engine.pending import NextJob, PendingAction, pending_actions
from eltkit.history.freshness import jobs_done
from eltkit.project.hooks import looks_like_job
from eltkit.project.project import Project
from eltkit.runner.plan import RunPlan
from eltkit.runner.selection import Selection
from eltkit.session import Session


@dataclass(frozen=True)
class Chains:
    """The links of one run. `callers` gives, for each feed that runs only through `next`, the feeds that name it."""

    project: Project
    callers: Mapping[str, set[str]]
    watching: bool

    @classmethod
    def of(cls, project: Project, plan: RunPlan, selection: Selection) -> "Chains":
        """Under `watch`, a feed that is selected has input or a schedule of its own, and so waits for no caller."""
        callers: dict[str, set[str]] = {}
        free = selection.chosen if plan.watch and not plan.publish_only else set()
        for caller, following in selection.next.items():
            if project.feeds[caller].active:
                for name in (following & project.feeds.keys()) - free:
                    callers.setdefault(name, set()).add(caller)
        return cls(project, callers, bool(plan.watch))

    def called_by(self, caller: str) -> list[str]:
        return [name for name, callers in self.callers.items() if caller in callers]

    def jobs_after(self, caller: str) -> list[str]:
        """The jobs and scheduled feeds among those that a feed calls. They run only if it has loaded a file."""
        feeds, hooks = self.project.feeds, self.project.hooks
        return [
            name
            for name in self.called_by(caller)
            if looks_like_job(feeds[name], hooks.get(name, ())) or (self.watching and feeds[name].operations.schedule)
        ]

    def is_called(self, session: Session, name: str) -> bool:
        """Whether a feed is selected itself, or follows a job that is done, or files that the targets now have."""
        if name not in self.callers:
            return True
        if calls := calls_for(session.engine, name):
            return not any(call.waits for call in calls)
        return not self.callers[name].isdisjoint(jobs_done(self.project, session.report))


def calls_for(engine: Engine, name: str) -> list[PendingAction[NextJob]]:
    """The times that loads have called for this job, and it has yet to run."""
    return [action for action in pending_actions(engine, NextJob) if action.feed == name]
