"""The run history. It is in SQLite so that it can be read while a run holds the engine."""

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from eltkit.engine.migrations import newer_format
from eltkit.errors import MachineError
from eltkit.results import Comparison, FileResult, ModelResult, Publication, Report, Result, to_json

# A release only ever adds a step.
MIGRATIONS = (
    """
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY, command TEXT, pid INTEGER, started TEXT, seconds REAL, status TEXT, errors TEXT
    );
    CREATE TABLE steps (
        id INTEGER PRIMARY KEY, run_id INTEGER, kind TEXT, name TEXT, owner TEXT, status TEXT, ended TEXT, result TEXT
    );
    CREATE INDEX steps_by_run ON steps (run_id);
    CREATE INDEX steps_by_name ON steps (name);
    """,
)


@dataclass
class Step:
    """`owner` is a file's feed or a table's target. `result` is what the run's report held."""

    kind: str
    name: str
    owner: str | None
    status: str
    ended: str
    result: dict[str, Any]


@dataclass
class Run:
    id: int
    command: str
    started: str
    seconds: float | None
    status: str
    errors: list[str]
    steps: list[Step] = field(default_factory=list)


def journal_path(engine: Path) -> Path:
    return engine.with_name(f"{engine.stem}.history.sqlite")


class Journal:
    """With no path, nothing is kept."""

    def __init__(self, path: Path | None) -> None:
        self._name = path.name if path else ":memory:"
        self.run_id = 0
        with self._explained():
            self._database = sqlite3.connect(path or ":memory:", timeout=30)
            version = self._database.execute("PRAGMA user_version").fetchone()[0]
            if version > len(MIGRATIONS):
                self.close()
                raise newer_format(self._name, version, len(MIGRATIONS))
            self._database.execute("PRAGMA synchronous = NORMAL")
            if steps := "".join(MIGRATIONS[version:]):
                self._database.execute("PRAGMA journal_mode = WAL")
                self._database.executescript(f"BEGIN; {steps} PRAGMA user_version = {len(MIGRATIONS)}; COMMIT")

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise MachineError(f"can't use the run history {self._name}: {error}.") from None

    def start(self, command: str) -> None:
        """Call it with the run lock held: any run that still counts as running was killed."""
        with self._explained(), self._database as database:
            database.execute(
                "UPDATE runs SET status = 'killed' WHERE id = (SELECT max(id) FROM runs) AND status = 'running'"
            )
            values = (command, os.getpid(), _now())
            insert = "INSERT INTO runs (command, pid, started, status, errors) VALUES (?, ?, ?, 'running', '[]')"
            self.run_id = database.execute(insert, values).lastrowid or 0

    def record(self, results: Sequence[Result]) -> None:
        now = _now()
        rows = [(self.run_id, *_subject(result), result.status, now, to_json(result)) for result in results]
        with self._explained(), self._database as database:
            insert = "INSERT INTO steps (run_id, kind, name, owner, status, ended, result) VALUES (?, ?, ?, ?, ?, ?, ?)"
            database.executemany(insert, rows)

    def finish(self, report: Report) -> None:
        values = (report.seconds, "succeeded" if report.ok else "failed", json.dumps(report.errors), self.run_id)
        with self._explained(), self._database as database:
            database.execute("UPDATE runs SET seconds = ?, status = ?, errors = ? WHERE id = ?", values)

    def runs(self, limit: int) -> list[Run]:
        """The latest runs, newest first."""
        runs = {}
        with self._explained():
            query = "SELECT id, command, started, seconds, status, errors FROM runs ORDER BY id DESC LIMIT ?"
            for id, command, started, seconds, status, errors in self._database.execute(query, [limit]).fetchall():
                runs[id] = Run(id, command, started, seconds, status, json.loads(errors))
                query = "SELECT kind, name, owner, status, ended, result FROM steps WHERE run_id = ? ORDER BY id"
                for kind, name, owner, outcome, ended, result in self._database.execute(query, [id]):
                    runs[id].steps.append(Step(kind, name, owner, outcome, ended, json.loads(result)))
        return list(runs.values())

    def copy_to(self, path: Path) -> None:
        with self._explained(), closing(sqlite3.connect(path)) as copy:
            self._database.backup(copy)


def _subject(result: Result) -> tuple[str, str, str | None]:
    match result:
        case FileResult():
            return "file", result.file, result.feed
        case ModelResult():
            return "model", result.name, None
        case Publication():
            return "publish", result.table, result.target
        case Comparison():
            return "verify", result.table, result.target


def _now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}"
