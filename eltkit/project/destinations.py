"""Where a node's results go: its targets, its hook scripts, and whether anyone receives alerts."""

from eltkit.project.hooks import Hook
from eltkit.project.node import Node
from eltkit.project.project import Project


def targets_of(project: Project, node: Node) -> list[str]:
    profile = project.profile
    usual = [profile.target.name] if profile.target and not node.storage.targets_only else []
    names = dict.fromkeys([*usual, *node.targets] if node.publish else ())
    # A development engine must not reach the targets that follow another.
    return [name for name in names if profile.engine_of(profile.output(name)) is profile.engine]


def has_pre_script(project: Project, node: Node) -> bool:
    return bool(scripts_of(project, node.name, "pre"))


def scripts_of(project: Project, name: str, point: str) -> list[Hook]:
    return [hook for hook in project.hooks.get(name, ()) if hook.point == point and hook.language != "sql"]


def has_listeners(project: Project) -> bool:
    operations = (node.operations for node in project.graph.nodes.values())
    return "notify" in project.profile.settings.raw or any(own.notify or own.escalate for own in operations)
