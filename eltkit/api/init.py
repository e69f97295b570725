"""`eltkit init`: start a project that runs as it is."""

import shlex
from pathlib import Path

from eltkit.errors import ProjectError
from eltkit.project.starter import STARTER
from eltkit.results import Report
from eltkit.session import reporting


def init(project_dir: str | Path = ".") -> Report:
    """Write a small project with one waiting file. It never overwrites a file."""
    with reporting() as report:
        root = Path(project_dir)
        wanted = {name: text for name, text in STARTER.items() if name != ".gitignore" or not (root / name).exists()}
        if there := [name for name in wanted if (root / name).exists()]:
            raise ProjectError(f"{root.resolve()} has {', '.join(there)} already. Choose another folder.")
        for name, text in wanted.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text, encoding="utf-8")
            report.written.append(str(root / name))
        report.notes.append(f"Next: {'' if root == Path() else f'cd {shlex.quote(str(root))} && '}eltkit run")
    return report
