"""`run --dry-run --against`: a dry run that starts from the real engine's state, and says what would change."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb

from eltkit.engine.connection import attach, brief, lock_timeout
from eltkit.engine.differences import difference
from eltkit.engine.engine import Engine
from eltkit.engine.lock import run_lock
from eltkit.errors import ProjectError
from eltkit.project.profiles import read_profile
from eltkit.project.project import Project
from eltkit.results import Difference, Observer
from eltkit.session import Session
from eltkit.sql.text import qualified

_BEFORE = "eltkit_before"


@contextmanager
def engine_copy(project: Project, which: bool | str | Path, observer: Observer | None) -> Iterator[Path]:
    """A temporary copy of an engine file, so that real runs wait only while it is made."""
    if which is True or which in project.profile.outputs:
        profile = project.profile if which is True else read_profile(project.root, str(which))
        path = profile.engine_path(project.root)
    else:
        path = Path(str(which)).resolve()
    if not path or not path.is_file():
        advice = "Name a duckdb output or an engine file, or leave --against out to start empty."
        raise ProjectError(f"there is no engine file {path.name if path else 'in memory'} to compare with. {advice}")
    with tempfile.TemporaryDirectory(prefix="eltkit-") as folder:
        copy = Path(folder, "before.duckdb")
        with run_lock(path, "run --dry-run --against", waiting := (observer or Observer()).waiting):
            # This fails while another program is writing to the file.
            with closing(duckdb.connect()) as probe:
                attach(
                    probe, path, _BEFORE, read_only=True, timeout=lock_timeout(project.profile.engine), waiting=waiting
                )
            for suffix in ("", ".wal"):
                if Path(f"{path}{suffix}").exists():
                    shutil.copyfile(f"{path}{suffix}", f"{copy}{suffix}")
        with closing(duckdb.connect()) as connection:
            attach(connection, copy, _BEFORE)
            connection.execute(f"CHECKPOINT {_BEFORE}")
        yield copy


def note_differences(session: Session, before: Path) -> None:
    """Give each model's result its difference from the same table in the engine file `before`."""
    engine, project = session.engine, session.project
    attach(engine.connection, before, _BEFORE, read_only=True)
    for result in (result for result in session.report.models if result.status in ("built", "unchanged")):
        model = project.models[result.name]
        if result.status == "unchanged":
            result.diff = Difference()
        elif engine.kind(table := project.table(model)):
            state = engine.state(table)
            try:
                result.diff = _difference(engine, qualified(table), state.key if state.unique else ())
            except duckdb.Error as error:
                session.report.fail("run", f"{model.place}: its rows can't be compared: {brief(error)}")


def _difference(engine: Engine, new: str, key: Sequence[str]) -> Difference:
    try:
        engine.describe(old := f"{_BEFORE}.{new}")
    except (duckdb.CatalogException, duckdb.BinderException):
        rows = engine.value(f"SELECT count(*) FROM {new}")
        return Difference(new=True, columns_added=[name for name, _ in engine.describe(new)], rows_added=rows)
    return difference(engine, old, new, key)
