"""Apache-style configuration, as Perl's Config::General reads it, with the line of each part kept."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from eltkit.errors import ProjectError, SourceLocation
from eltkit.project.text import read_text, shown

_DEEPEST = 20
_INCLUDE = re.compile(r"""<<include\s+["']?(.+?)["']?\s*>>""", re.IGNORECASE)
_SETTING = re.compile(r"([^\s=]+)\s*=?\s*(.*)", re.DOTALL)
_HERE_DOCUMENT = re.compile(r"([^\s=]+)\s*=?\s*<<\s*(\w+)")


@dataclass(frozen=True)
class Setting:
    """One `name = value` line."""

    name: str
    value: str
    place: SourceLocation


@dataclass
class Block:
    """One `<name>` block. Reading a part removes it, so what is left at the end is what no importer understood."""

    name: str
    place: SourceLocation
    settings: list[Setting] = field(default_factory=list)
    blocks: list["Block"] = field(default_factory=list)

    def take(self, name: str) -> str | None:
        """Remove a setting and return its value. If it is repeated, take only the first."""
        found = next((setting for setting in self.settings if setting.name == name), None)
        if found:
            self.settings.remove(found)
        return found.value if found else None

    def take_blocks(self, *names: str) -> list["Block"]:
        """Remove the inner blocks with these names, and return them in the order of `names`."""
        found = [block for name in names for block in self.blocks if block.name.lower() == name]
        self.blocks = [block for block in self.blocks if block.name.lower() not in names]
        return found

    def place_of(self, name: str) -> SourceLocation:
        return next((setting.place for setting in self.settings if setting.name == name), self.place)


def read_blocks(path: Path, root: Path) -> Block:
    """Parse a configuration file. Any closing tag closes the innermost block, whatever it names."""
    stack = [Block("", SourceLocation(shown(path, root)))]
    for part, place in _parts(path, root, 0):
        if isinstance(part, Setting):
            stack[-1].settings.append(part)
        elif part.startswith("/"):
            if len(stack) == 1:
                raise ProjectError(f"<{part}> closes nothing. Remove it.", place)
            stack.pop()
        else:
            stack[-1].blocks.append(block := Block(part.removesuffix("/").strip(' "'), place))
            stack += [] if part.endswith("/") else [block]
    if len(stack) > 1:
        raise ProjectError(f"<{stack[-1].name}> is never closed. Add </{stack[-1].name}>.", stack[-1].place)
    return stack[0]


def _parts(path: Path, root: Path, depth: int) -> Iterator[tuple[Setting | str, SourceLocation]]:
    """Settings, and the insides of tags."""
    lines = enumerate(read_text(path, root, errors="replace").split("\n"), 1)
    for number, raw in lines:
        place = SourceLocation(shown(path, root), number)
        line = _statement(raw, lines, place)
        if found := _INCLUDE.fullmatch(line):
            if depth == _DEEPEST:
                raise ProjectError(f"includes go more than {_DEEPEST} deep. Does a file include itself?", place)
            yield from _parts(path.parent / found[1], root, depth + 1)
        elif found := _HERE_DOCUMENT.fullmatch(line):
            *body, end = _up_to(lines, rf"\s*{found[2]}\s*", place)
            indent = end[: len(end) - len(end.lstrip())]
            yield Setting(found[1].lower(), "\n".join(text.removeprefix(indent) for text in body), place), place
        elif found := re.fullmatch(r"<\s*([^<>]+?)\s*>", line):
            yield found[1], place
        elif line and (line.startswith("<") or not (found := _SETTING.fullmatch(line))):
            raise ProjectError("expected name = value, or one tag like <item> on a line of its own.", place)
        elif found:
            value = re.sub(r'^"([^"]*)"$', r"\1", found[2])
            yield Setting(found[1].lower(), value, place), place


def _statement(raw: str, lines: Iterator[tuple[int, str]], place: SourceLocation) -> str:
    """A line without its comments, joined with those that continue it."""
    if raw.lstrip().startswith("/*"):
        raw = (raw if "*/" in raw else _up_to(lines, r".*\*/.*", place)[-1]).partition("*/")[2]
    line = _uncommented(raw).strip()
    while line.endswith("\\") and not line.endswith("\\\\") and (following := next(lines, None)):
        line = line[:-1] + _uncommented(following[1]).strip()
    if "\ufffd" in line:
        raise ProjectError("the encoding is not UTF-8. Save the file as UTF-8.", place)
    return line


def _uncommented(line: str) -> str:
    return re.sub(r"(?<!\\)#.*|\s/\*\s.*\*/\s*$", "", line).replace("\\#", "#")


def _up_to(lines: Iterator[tuple[int, str]], last: str, place: SourceLocation) -> list[str]:
    taken = []
    for _, line in lines:
        taken.append(line)
        if re.fullmatch(last, line):
            return taken
    raise ProjectError("this comment or here-document never ends.", place)
