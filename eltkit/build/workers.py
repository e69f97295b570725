"""Building independent models side by side, each on a connection and in a transaction of its own."""

import os
from collections.abc import Callable, Collection
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import cached_property

from eltkit.build.builder import Builder
from eltkit.build.job import Job
from eltkit.engine.engine import Fork
from eltkit.sql.text import literal

# One query uses every core where it can. More at once only fill the gaps: planning, small tables and commits.
_MOST = 4


class Workers:
    """A pool of threads that execute jobs. `done` is called with each finished job, on the caller's thread."""

    def __init__(self, builder: Builder, done: Callable[[Job], None], threads: int | None) -> None:
        self.builder, self.done, self.engine = builder, done, builder.session.engine
        given = builder.project.profile.engine.get("threads", lenient=True)
        self.size = threads or min(_MOST, int(given or os.cpu_count() or 1))
        self._running: dict[Future[Job], tuple[Job, Fork]] = {}
        self._idle: list[Fork] = []
        self._pool = ThreadPoolExecutor(self.size)

    def submit(self, job: Job, *, last: bool = False) -> None:
        if job.sql is None and not job.verdicts and not self.builder.has_tests(job.name):
            self.done(job)
        elif (last and not self._running) or not self._fits(job):
            self.wait()
            self.done(self.builder.execute(job, self.engine))
        else:
            # A model that names this table without ref() must not see it change under its plan.
            self.wait([other.name for other, _ in self._running.values() if job.table.id in other.inputs])
            while len(self._running) >= self.size:
                self._reap()
            fork = self._idle.pop() if self._idle else Fork(self.engine)
            fork.attend()
            self._running[self._pool.submit(self.builder.execute, job, fork)] = job, fork

    def _fits(self, job: Job) -> bool:
        """Whether the job writes nothing but its own table, in a schema that exists."""
        plain = job.model and job.sql is not None and not job.failed and not (job.partitions or job.sql.writes)
        plain = plain and job.model and not job.model.script
        return bool(plain and self.size > 1 and self.engine.has_schema(job.table.schema) and self.connections_alike)

    @cached_property
    def connections_alike(self) -> bool:
        """Whether a new connection behaves like the main one. A hook or setting may affect only its own."""
        project = self.builder.project
        hooked = any(model.has_hooks or name in project.hooks for name, model in project.models.items())
        if project.run_hooks or project.functions or hooked:
            return False
        settings = project.profile.engine.get("settings", {}, lenient=True)
        names = ", ".join(literal(name.lower()) for name in settings)
        query = f"SELECT name, value FROM duckdb_settings() WHERE lower(name) IN ({names}) ORDER BY ALL"
        if not names:
            return True
        with self.engine.reader() as other:
            return other.execute(query).fetchall() == self.engine.rows(query)

    def writing(self, tables: Collection[str]) -> bool:
        return any(job.table.id in tables for job, _ in self._running.values())

    def wait(self, names: Collection[str] | None = None) -> None:
        """Wait for the jobs of these names, or for all."""
        while any(names is None or job.name in names for job, _ in self._running.values()):
            self._reap()

    def _reap(self) -> None:
        ended = wait(self._running, return_when=FIRST_COMPLETED).done
        for future in [future for future in self._running if future in ended]:
            self._idle.append(self._running.pop(future)[1])
            self.done(future.result())

    def close(self) -> None:
        for _, fork in self._running.values():
            fork.connection.interrupt()
        self._pool.shutdown()
        for fork in [*self._idle, *(fork for _, fork in self._running.values())]:
            fork.connection.close()
