"""`eltkit history`: what ran, and which files failed."""

from contextlib import closing
from pathlib import Path

from eltkit.history.journal import Journal, Run, journal_path
from eltkit.project.profiles import read_profile


def past_runs(project_dir: str | Path = ".", *, target: str | None = None, limit: int = 20) -> list[Run]:
    """The latest runs, newest first. It needs neither the engine nor a valid project."""
    root = Path(project_dir).resolve()
    engine = read_profile(root, target).engine_path(root)
    if not engine or not journal_path(engine).exists():
        return []
    with closing(Journal(journal_path(engine))) as journal:
        return journal.runs(limit)
