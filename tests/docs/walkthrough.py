"""Following a page of the manual as a reader would."""

import os
import re
import subprocess
import sysconfig
from itertools import groupby
from pathlib import Path

from tests.support.workspace import Workspace

PATH = {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
_BLOCK = re.compile(r"(?:`([^`\n]+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)


def shell(command, folder, **variables):
    environment = os.environ | PATH | variables
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "timeout": 120}
    return subprocess.run(command, shell=True, cwd=folder, env=environment, **options)


def lines_lacking(shown, printed):
    """The first of the lines shown that start no printed line, in their order.

    Models are built side by side, so `built` lines that are shown together may come in any order.
    """
    rest = iter(printed)
    for built, lines in groupby(shown, lambda line: line.startswith("built ")):
        for group in [list(lines)] if built else [[line] for line in lines]:
            for own in rest:
                if found := [line for line in group if own.startswith(line)]:
                    group.remove(found[0])
                if not group:
                    break
            if group:
                return group
    return []


def follow(text, folder, **variables):
    """Save each block that follows "`path`:", and run each `console` block. Returns the folder that it ends in.

    A command must succeed, unless `echo $?` follows it. Each line shown must start a line that it prints, in order.
    """
    status, commands = 0, 0
    for path, language, block in _BLOCK.findall(text):
        if path and language != "console":
            assert not Path(path).is_absolute(), f"{path} would be saved outside the project"
            name = path.removeprefix("data/incoming/")
            Workspace(folder).write(path, block) if name == path else Workspace(folder).drop(name, block)
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:] if language == "console" else ():
            command, *shown = step.splitlines()
            assert status == (int(shown[0]) if command == "echo $?" else 0), f"before {command}"
            if command == "echo $?":
                status = 0
            elif command.startswith("cd "):
                folder = Path(folder, command[3:]).resolve()
            else:
                done, commands = shell(command, folder, **variables), commands + 1
                status, lacking = done.returncode, lines_lacking(shown, done.stdout.splitlines())
                assert not lacking, f"{command} lacks {lacking}:\n{done.stdout}"
    assert status == 0
    assert commands
    return folder
