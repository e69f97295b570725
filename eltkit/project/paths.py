"""Paths into JSON, XML and YAML, as `records` and the `path` rule write them."""

import re
from dataclasses import dataclass
from functools import cache

EACH, ANYWHERE, TEXT = "*", "//", "#text"
# A namespace in braces, or a key in double quotes, may hold a slash.
_STEP = re.compile(r'"([^"]*)"|((?:\{[^}]*\}|[^/])+)|//')


@dataclass(frozen=True)
class TreePath:
    """A parsed path to a value in a nested record.

    It starts at the root, or else `ups` levels above the record. With `count`, it gives how many values it finds.
    """

    steps: tuple[str, ...]
    from_root: bool = False
    ups: int = 0
    count: bool = False


@cache
def parse_path(text: str) -> TreePath:
    """Parse the argument of a `path` rule. Raises ValueError with the end of a sentence."""
    counted = re.fullmatch(r"count\((.*)\)", text.strip())
    text = (counted[1] if counted else text).strip()
    steps = [found[0].strip() if found[1] is None else found[1] for found in _STEP.finditer(text)]
    steps = [TEXT if step == "text()" else step for step in steps if step != "."]
    ups = next((at for at, step in enumerate(steps) if step != ".."), len(steps))
    from_root = text.startswith("/") and not text.startswith(ANYWHERE)
    if not text or ".." in steps[ups:] or (ups and from_root) or steps[-1:] == [ANYWHERE]:
        raise ValueError("is not a path, like shop/staff/0/name, ../id or /header/@date.")
    if '"' not in text and re.search(r"\[.*\]", text):
        raise ValueError("has square brackets. Write an index as a step, from 0, like staff/0/name.")
    return TreePath(tuple(steps[ups:]), from_root, ups, counted is not None)


def parse_records_path(text: str) -> tuple[str, ...]:
    path = parse_path(text)
    if path.ups or path.count or ANYWHERE in path.steps[1:] or (ANYWHERE in path.steps and len(path.steps) > 2):
        raise ValueError("must lead from the root to the records, like orders/order.")
    return path.steps


def index_of(step: str) -> int | None:
    return int(step) if re.fullmatch("-?[0-9]{1,9}", step) else None
