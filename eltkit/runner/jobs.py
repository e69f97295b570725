"""Plain jobs: feeds that have hooks and no files."""

from contextlib import closing

from eltkit.engine.receipts import receipts_of
from eltkit.engine.schema import awaits_first_file
from eltkit.errors import TargetError
from eltkit.hooks.executor import HookError, Hooks
from eltkit.project.feeds import Feed
from eltkit.project.hooks import looks_like_job
from eltkit.publish.destinations import find_destinations
from eltkit.publish.target_hooks import Call, TargetHooks
from eltkit.results import Check
from eltkit.session import Session


def is_job(session: Session, feed: Feed) -> bool:
    if not looks_like_job(feed, session.project.hooks.get(feed.name, ())):
        return False
    return bool(feed.files) or (
        awaits_first_file(session.project, session.engine, feed)
        and not receipts_of(session.project, session.engine, feed).failures()
    )


def run_job(session: Session, feed: Feed) -> bool:
    """Run a job's hooks, and return whether they succeeded. Its SQL is one transaction in each database."""
    hooks, first = Hooks(session, feed), len(session.report.hooks)
    session.report.checks.add(Check("job", feed.name))

    def work() -> None:
        with session.engine.transaction():
            for point in ("pre", "audit_report", "audit_query", "post"):
                hooks.sql(point)
                if point.startswith("audit"):
                    hooks.scripts(point)
        _run_in_targets(session, feed)
        hooks.after_commit()

    try:
        hooks.around(work)
    except HookError:
        return False
    except TargetError as error:
        if all(result.status != "failed" for result in session.report.hooks[first:]):
            session.report.fail("job", str(error), node=feed.name)
        return False
    return all(result.status != "failed" for result in session.report.hooks[first:])


def _run_in_targets(session: Session, feed: Feed) -> None:
    for destination in find_destinations(session.project, [feed.name], dry_run=session.dry_run):
        name, target = destination.output.name, destination.target
        hooks = TargetHooks(session, name, target.schema, [Call(feed)])
        # Tried once: there is no cursor to show whether a commit whose answer was lost went through.
        try:
            with closing(target):
                if hooks.due:
                    target.publish([], before=hooks.before, after=hooks.after)
        except TargetError as error:
            raise TargetError(f"{name}: {error}") from None
        finally:
            hooks.report()
