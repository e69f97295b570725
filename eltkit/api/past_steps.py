"""The history's files, models, tests, hooks and publishes, across runs."""

from pathlib import Path

from eltkit.api.past_runs import engine_file, history_filter
from eltkit.history.search import Step, find_steps, reading


def past_steps(
    project_dir: str | Path = ".",
    *,
    target: str | None = None,
    run: int | None = None,
    feed: str | None = None,
    file: str | None = None,
    status: str | None = None,
    kind: str | None = None,
    since: str | None = None,
    until: str | None = None,
    limit: int = 100,
    before: int | None = None,
) -> list[Step]:
    """One page, newest first, filtered as in `past_runs`. For the next, pass the last step's id as `before`."""
    wanted = history_filter(run, feed, file, status, kind, since, until)
    with reading(engine_file(project_dir, target)) as store:
        return find_steps(store, wanted, limit, before)
