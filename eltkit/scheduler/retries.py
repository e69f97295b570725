"""What `watch` tries again after an outage, and when."""

import time
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field, replace

from eltkit.backoff import Backoff
from eltkit.results import Report
from eltkit.runner.sessions import is_idle

BACKOFF = Backoff(1, 30)


@dataclass
class Retries:
    """The feeds or tables that failed, and when to try them again.

    Inboxes and targets have one each, so that the outage of one can't use up the turns of the other.
    """

    names: set[str] = field(default_factory=set)
    at: float = 0.0
    failures: int = 0
    # The faults of the last try, if it did nothing else, and its run if that only repeated an earlier one.
    faults: Hashable = None
    repeat: int | None = None

    @property
    def due(self) -> set[str]:
        return self.names if time.monotonic() >= self.at else set()

    def record(self, tried: Collection[str], failed: set[str]) -> None:
        self.names = self.names.difference(tried) | failed
        if not self.names:
            self.failures, self.faults, self.repeat = 0, None, None
        elif failed and time.monotonic() >= self.at:
            self.failures += 1
            self.at = time.monotonic() + BACKOFF.pause(self.failures)

    def is_repeated_by(self, report: Report) -> bool:
        """Whether a run did nothing but fail as the last such run did."""
        failed = [table for table in report.published if table.status == "failed"]
        others = [table for table in report.published if table.status != "failed"]
        if report.ok or not is_idle(replace(report, problems=[], published=others)):
            return False
        before = self.faults
        self.faults = frozenset([*report.errors, *((table.target, table.table, table.message) for table in failed)])
        self.repeat = self.repeat if self.faults == before else None
        return self.faults == before
