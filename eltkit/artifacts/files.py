"""What all artifacts share: their folder, their metadata, and how they are written."""

import json
import math
import os
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from eltkit.project.dbt.rendering import Invocation
from eltkit.project.dbt.switches import switched_on
from eltkit.project.project import Project

Json = dict[str, Any]
# Tools go by dbt's release to tell what an artifact holds.
DBT_VERSION = "1.11.0"
_SCHEMAS = {
    "manifest": "manifest/v12",
    "run_results": "run-results/v6",
    "catalog": "catalog/v1",
    "sources": "sources/v3",
}
_CUSTOM = "DBT_ENV_CUSTOM_ENV_"


def are_wanted() -> bool:
    return switched_on("DBT_WRITE_JSON", default=True)


def folder_of(project: Project) -> Path:
    return project.root / (os.environ.get("DBT_TARGET_PATH") or project.target_path)


def stamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def metadata(name: str, invocation: Invocation, mask: Callable[[str], str]) -> Json:
    custom = {key.removeprefix(_CUSTOM): value for key, value in os.environ.items() if key.startswith(_CUSTOM)}
    return {
        "dbt_schema_version": f"https://schemas.getdbt.com/dbt/{_SCHEMAS[name]}.json",
        "dbt_version": DBT_VERSION,
        "generated_at": stamp(datetime.now(UTC).timestamp()),
        "invocation_id": invocation.id,
        "invocation_started_at": stamp(invocation.started.timestamp()),
        "env": plain(custom, mask),
    }


def plain(value: Any, mask: Callable[[str], str]) -> Any:
    """A user's value as JSON can hold it, with secrets masked.

    Only users' values are masked, and not the whole file: a password such as `test` is also one of dbt's own words.
    """
    if isinstance(value, str):
        return value and mask(value)
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item, mask) for key, item in value.items()}
    return [plain(item, mask) for item in value] if isinstance(value, list | tuple) else mask(str(value))


def write_artifact(path: Path, content: Json) -> Path:
    return replace_file(path, json.dumps(content, separators=(",", ":"), check_circular=False).encode())


def replace_file(path: Path, content: bytes) -> Path:
    """Replace the file in one step, since a tool may be reading it. It can be made again, so it is not synced."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        partial.write_bytes(content)
        return partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
