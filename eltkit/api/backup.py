"""`eltkit backup`: a whole copy of the engine file and the run history."""

import shutil
from contextlib import closing
from pathlib import Path

from eltkit.engine.connection import CATALOG, connect
from eltkit.engine.lock import run_lock
from eltkit.errors import ProjectError
from eltkit.history.journal import Journal
from eltkit.history.store import journal_path
from eltkit.inboxes.folders import writing
from eltkit.project.profiles import read_profile
from eltkit.results import Observer, Report
from eltkit.session import reporting


def backup(
    folder: str | Path, project_dir: str | Path = ".", *, target: str | None = None, observer: Observer | None = None
) -> Report:
    """Copy the engine file and the run history into `folder`, which must not hold an earlier backup."""
    with reporting() as report:
        root = Path(project_dir).resolve()
        profile = read_profile(root, target)
        if not (engine := profile.engine_path(root)) or not engine.exists():
            raise ProjectError("there is no engine file to back up.")
        if (copy := Path(folder, engine.name)).exists():
            raise ProjectError(f"{copy} is there already. Choose another folder.")
        with run_lock(engine, "backup", waiting := (observer or Observer()).waiting):
            # Committed work may be only in the write-ahead log. And the file must be closed while it is read.
            with closing(connect(profile.engine, root, engine, throwaway=True, waiting=waiting)) as connection:
                connection.execute(f"CHECKPOINT {CATALOG}")
            # The engine file comes last, so that a folder which has it holds a whole backup.
            copy.parent.mkdir(parents=True, exist_ok=True)
            with closing(Journal(journal_path(engine))) as journal:
                journal.copy_to(journal_path(copy))
            with engine.open("rb") as original, writing(copy) as out:
                shutil.copyfileobj(original, out, 1 << 20)
        report.written += [str(copy), str(journal_path(copy))]
    return report
