"""The work for one model, feed or source, as it goes from planning to building to the report."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from eltkit.build.model_sql import Compiled
from eltkit.engine.build_state import BuildState
from eltkit.project.models import Model
from eltkit.project.names import TableName
from eltkit.results import ModelResult

if TYPE_CHECKING:
    from eltkit.build.data_testing import Verdict
    from eltkit.build.partitions import Partitions


@dataclass
class Job:
    """Without `sql`, nothing is built, and only tests that are due run.

    A job that is `routine` runs though no change is known, and is `unchanged` if no row turns out to differ.
    `build` is stored if it succeeds.
    """

    name: str
    table: TableName
    result: ModelResult
    build: BuildState
    model: Model | None = None
    sql: Compiled | None = None
    continues: bool = False
    routine: bool = False
    partitions: "Partitions | None" = None
    verdicts: "list[Verdict]" = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return self.result.status == "failed"

    @property
    def inputs(self) -> Collection[str]:
        """The ids of the tables that its SQL reads."""
        return self.build.inputs.keys()

    def fail(self, message: str) -> None:
        old = self.result
        self.result = ModelResult(name=old.name, status="failed", materialized=old.materialized, message=message)
