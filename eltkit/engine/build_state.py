"""The stored record of a table's last build."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from eltkit.sql.analysis.dependencies import Locality, PartitionKeys, QueryDependencies

# The fields whose keys in the engine file differ from their names.
_STORED_KEYS = {
    "settings": "setting",
    "epoch": "era",
    "dependencies": "footprints",
    "test_dependencies": "test_footprints",
    "unit_tested": "units",
    "input_versions": "versions",
    "fetched_from": "fetched",
    "fetched_query": "mark",
}


class Position(NamedTuple):
    """The version at which a table was read, with its token and its count of rows."""

    version: int
    token: str
    rows: int


@dataclass(frozen=True)
class BuildState:
    """What a table was last built from, and which tests it has passed. Feeds and sources use only the test fields."""

    # Fingerprints of the model's SQL and config. They are None unless the engine ran the model's query itself.
    sql: str | None = None
    config: str | None = None
    # Digests of the engine's settings, and of what the start hooks changed in the session.
    settings: str | None = None
    session: str | None = None
    # The token of each table that the query read, and the SQL fingerprint of each view, by id. What eltkit does not
    # fill has a digest of its content, under a name that starts with a slash.
    inputs: Mapping[str, str] = field(default_factory=dict)
    # The table's own token after the build, and the engine's epoch of outside writes at the time.
    token: str | None = None
    epoch: str | None = None
    # A digest of the table's rows, kept where there are sources, and whether its inputs' rows were known to be right.
    content: str | None = None
    from_sound_inputs: bool = False
    # For an external model: the files that it wrote, from its location, and a digest of them.
    exported: list[str] = field(default_factory=list)
    exported_digest: str | None = None
    # The query, if the model is a view.
    view: str | None = None
    snapshot: bool = False
    # Whether a seed has dbt's types. One from release 0.1.0 keeps its own until a full refresh.
    dbt_types: bool = False
    # What the model's query and its tests read, by the digest of their SQL. This saves parsing them in every run.
    dependencies: Mapping[str, QueryDependencies] = field(default_factory=dict)
    test_dependencies: Mapping[str, QueryDependencies] = field(default_factory=dict)
    # A fingerprint of each test as it is written.
    tests: list[str] = field(default_factory=list)
    # Fingerprints of each data test's SQL, and of the model's where is_incremental() holds, for `state:modified`.
    rendered_tests: list[str] = field(default_factory=list)
    incremental_sql: str | None = None
    # Fingerprints of the last passing runs of the data tests and of the unit tests.
    tested: str | None = None
    unit_tested: str | None = None
    failed: bool = False
    # Whether a test of these rows was skipped, and has not passed since. Until it has, they are not published.
    untested: bool = False
    # For a partitioned model: which partitions an input row can reach, and the version of each input that was read.
    locality: Locality | None = None
    input_versions: Mapping[str, int] = field(default_factory=dict)
    # The table's count of rows after the build.
    rows: int | None = None
    # For a table model that may follow the change: where it read each input, a fingerprint of its query with the
    # columns of those, and the columns that partition it.
    positions: Mapping[str, Position] = field(default_factory=dict)
    shape: str | None = None
    partition_keys: PartitionKeys | None = None
    # Likewise for the tests: where they read each table, and a fingerprint of each that then found no failing row.
    test_positions: Mapping[str, Position] = field(default_factory=dict)
    clean_tests: list[str] = field(default_factory=list)
    # For a model that runs in a target: the target that gave these rows, and the fingerprint of the query there.
    fetched_from: str | None = None
    fetched_query: str | None = None

    def to_stored(self) -> dict[str, Any]:
        stored = {_STORED_KEYS.get(name, name): value for name, value in vars(self).items() if value}
        for key in {"footprints", "test_footprints"} & stored.keys():
            stored[key] = {
                digest: {"tables": found.tables, "functions": found.functions, "unsteady": found.volatile}
                | {"files": found.files}
                for digest, found in stored[key].items()
            }
        if self.rows is not None:
            stored["rows"] = self.rows
        if locality := self.locality:
            stored["locality"] = {"keys": locality.keys, "reasons": locality.reasons, "shape": locality.fingerprint}
        return stored

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "BuildState":
        values = {
            name: stored[key] for name in cls.__dataclass_fields__ if (key := _STORED_KEYS.get(name, name)) in stored
        }
        for name in {"dependencies", "test_dependencies"} & values.keys():
            values[name] = {
                digest: QueryDependencies(
                    found["tables"], found["functions"], found["unsteady"], found.get("files", {})
                )
                for digest, found in values[name].items()
                # An analysis from before files were followed is made again if the query may read any.
                if "files" in found
                or not (found["unsteady"] or any(re.search(r"[./]", "".join(t)) for t in found["tables"]))
            }
        if locality := values.get("locality"):
            values["locality"] = Locality(locality["keys"], locality["reasons"], locality["shape"])
        if keys := values.get("partition_keys"):
            values["partition_keys"] = PartitionKeys(**keys)
        for name in {"positions", "test_positions"} & values.keys():
            values[name] = {id: Position(*position) for id, position in values[name].items()}
        return cls(**values)
