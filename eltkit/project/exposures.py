"""dbt's exposures: the dashboards and programs that read a project's tables. They change no table."""

from collections.abc import Iterable
from dataclasses import dataclass

from eltkit.errors import ProjectError, SourceLocation
from eltkit.project.dbt.context import Names
from eltkit.project.dbt.scope import Scope
from eltkit.project.jinja_text import Template, rendered
from eltkit.project.yaml_file import Section


@dataclass(frozen=True)
class Exposure:
    """One entry of `exposures`. `settings` are rendered, and `parents` are nodes' names and sources' ids."""

    name: str
    place: SourceLocation
    settings: dict[str, object]
    parents: tuple[str, ...]


def read_exposures(documents: Iterable[Section], scope: Scope, notices: list[str]) -> list[Exposure]:
    """Those that are enabled. One with a mistake is left out with a notice, since it stops no build."""
    found: dict[str, Exposure] = {}
    for entry in (entry for document in documents for entry in _entries(document, notices)):
        try:
            exposure = _exposure(entry, Names(scope))
        except ProjectError as error:
            notices.append(f"{error} So this exposure is left out.")
        else:
            if str(exposure.settings.get("enabled", True)).lower() != "false":
                found.setdefault(exposure.name, exposure)
    return list(found.values())


def _entries(document: Section, notices: list[str]) -> list[Section]:
    try:
        return list(document.sections("exposures"))
    except ProjectError as error:
        notices.append(f"{error} So these exposures are left out.")
        return []


def _exposure(entry: Section, names: Names) -> Exposure:
    for call in entry.names("depends_on"):
        # Metrics belong to the semantic layer, which eltkit passes over.
        if not call.lstrip().startswith("metric"):
            Template(f"{{{{ {call} }}}}", entry.place_of("depends_on")).render(names)
    parents = tuple(dict.fromkeys([*names.refs, *(source.id for source in names.sources)]))
    settings = rendered({**entry, **entry.section("config"), "depends_on": None}, names, entry.place)
    return Exposure(str(entry.need("name")), entry.place, dict(settings), parents)
