"""`sources:` in the YAML files beside the models: tables that models read but don't build."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from eltkit.errors import ProjectError
from eltkit.project.names import TableName
from eltkit.project.yaml_file import read_yaml


@dataclass(frozen=True)
class Source:
    table: TableName
    database: str | None


def read_sources(paths: Iterable[Path], root: Path) -> dict[str, Source]:
    """By `source.table`."""
    sources = {}
    for path in paths:
        document = read_yaml(path, root)
        document.allow(("version", "sources"))
        for source in document.sections("sources"):
            source.allow(("name", "description", "database", "schema", "tables"))
            for table in source.sections("tables"):
                table.allow(("name", "description", "identifier"))
                key = f"{source.need('name')}.{table.need('name')}"
                if key in sources:
                    raise ProjectError(f"the source {key} is declared twice.", table.place)
                name = TableName(str(source.get("schema", source["name"])), str(table.get("identifier", table["name"])))
                sources[key] = Source(name, source.get("database"))
    return sources
