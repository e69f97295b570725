"""dbt's `graph` and `results`, as templates see them. They are parts of the manifest and of the run results."""

from collections.abc import Collection

from eltkit.artifacts.files import Json, plain
from eltkit.artifacts.identities import Identities
from eltkit.artifacts.manifest import manifest
from eltkit.artifacts.nodes import Describer
from eltkit.artifacts.run_results import results
from eltkit.project.dbt.rendering import Description
from eltkit.project.project import Project
from eltkit.results import Report

_PARTS = ("nodes", "sources", "exposures", "groups", "metrics", "saved_queries", "semantic_models")
# A manifest may leave these out, but templates pick nodes by whether they are none.
_UNSET: Json = dict.fromkeys(("build_path", "compiled_path", "time_spine"))
_UNSET_CONFIG: Json = dict.fromkeys(("batch_size", "begin", "event_time", "freshness", "store_failures"))


def describe(project: Project) -> Description:
    ids = Identities(project)
    whole = manifest(Describer(project, ids, str, {}), {})
    nodes = {name: whole["nodes"][id] for name, id in ids.items() if id in whole["nodes"]}
    for node in whole["nodes"].values():
        node.update(_UNSET | node)
        node["config"] = _UNSET_CONFIG | node["config"]
    for name, model in project.models.items():
        nodes[name]["time_spine"] = plain(model.entry.get("time_spine"), str)
    return Description({part: whole[part] for part in _PARTS}, nodes)


def results_so_far(project: Project, report: Report, excluded: Collection[str]) -> list[Json]:
    return results(project, Identities(project), report, excluded)
