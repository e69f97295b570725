"""Which targets a feed's or model's table goes to."""

from eltkit.project.node import Node
from eltkit.project.project import Project


def targets_of(project: Project, node: Node) -> list[str]:
    profile = project.profile
    usual = [profile.target.name] if profile.target and not node.storage.targets_only else []
    names = dict.fromkeys([*usual, *node.targets] if node.publish else ())
    # A development engine must not reach the targets that follow another.
    return [name for name in names if profile.engine_of(profile.output(name)) is profile.engine]
