"""Text with Jinja in it. Most models hold only calls with plain arguments, and those need no Jinja to render."""

import ast
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from eltkit.errors import EltkitError, ProjectError, SourceLocation, suggest
from eltkit.project.dbt_objects import Returned

if TYPE_CHECKING:
    import jinja2

_CALL = re.compile(r"\{\{\s*((?:ref|source|config|var|doc)\([^\\#{}]*?\))\s*\}\}")
_REF = re.compile(r"""ref\((['"])(\w+)\1\)""")
_OPENING = re.compile(r"\{[{%#]")
_WORDS = {"true": True, "false": False, "none": None}


class Template:
    """`place` is the file that `text` is, or the line of the setting that holds it."""

    def __init__(self, text: str, place: SourceLocation) -> None:
        self.text, self.place = text, place

    @cached_property
    def compiled(self) -> "jinja2.Template":
        from eltkit.project.jinja import compile_template

        return compile_template(self.text, self.place)

    @cached_property
    def _pieces(self) -> list[str | tuple[str, list[Any], dict[str, Any]]] | None:
        parts = _CALL.split(self.text)
        if any(_OPENING.search(f"{part}{{" if at < len(parts) - 1 else part) for at, part in _texts(parts)):
            return None
        try:
            return [_plain_call(part) if at % 2 else part for at, part in enumerate(parts)]
        except (SyntaxError, ValueError):
            return None

    @property
    def is_plain(self) -> bool:
        """Whether it holds only calls with plain arguments, so that rendering it is quick and asks nothing."""
        return self._pieces is not None

    def render(self, names: Mapping[str, Any]) -> str:
        return str(self.value(names))

    def value(self, names: Mapping[str, Any]) -> Any:
        """The text, or what the template passes to `return()`."""
        if self._pieces is not None:
            try:
                return "".join(p if isinstance(p, str) else str(names[p[0]](*p[1], **p[2])) for p in self._pieces)
            except EltkitError:
                raise
            except Exception:
                # Jinja meets the same fault, and knows its line.
                pass
        from eltkit.project.jinja import run

        with blaming(self.place, names):
            try:
                return run(self.compiled, names)[0]
            except Returned as returned:
                return returned.value


def has_jinja(value: object) -> bool:
    return isinstance(value, str) and _OPENING.search(value) is not None


def rendered(value: Any, names: Mapping[str, Any], place: SourceLocation) -> Any:
    """A setting, with the Jinja in each of its texts rendered."""
    if isinstance(value, Mapping):
        return {key: rendered(item, names, place) for key, item in value.items()}
    if isinstance(value, list):
        return [rendered(item, names, place) for item in value]
    return Template(value, SourceLocation(place.path, place.line or 1)).render(names) if has_jinja(value) else value


@contextmanager
def blaming(place: SourceLocation, names: Mapping[str, Any]) -> Iterator[None]:
    """Turn whatever a template raises into an error at its line, naming the macro's line too."""
    try:
        yield
    except EltkitError:
        raise
    except Exception as error:
        from eltkit.project.jinja import places

        trail = places(sys.exc_info()[2])
        here = next((found for found in reversed(trail) if found.path == place.path), place)
        inner = [found for found in trail if found.path != place.path and not found.path.startswith("<")]
        message = "a macro calls itself without end." if isinstance(error, RecursionError) else str(error)
        if unknown := re.fullmatch(r"'(\w+)' is undefined", message):
            advice = suggest(unknown[1], names) or " If it is meant as text, put it in quotes."
            message = f'there is no macro, variable or package "{unknown[1]}".{advice}'
        raise ProjectError(message + (f" (in {inner[-1]})" if inner else ""), here) from None


def _texts(parts: list[str]) -> Iterator[tuple[int, str]]:
    return ((at, part) for at, part in enumerate(parts) if at % 2 == 0)


def _plain_call(text: str) -> tuple[str, list[Any], dict[str, Any]]:
    if found := _REF.fullmatch(text):
        return "ref", [found[2]], {}
    call = ast.parse(text, mode="eval").body
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name) or not all(k.arg for k in call.keywords):
        raise ValueError
    return call.func.id, [_plain(arg) for arg in call.args], {str(k.arg): _plain(k.value) for k in call.keywords}


def _plain(node: ast.expr) -> Any:
    if isinstance(node, ast.List):
        return [_plain(item) for item in node.elts]
    if isinstance(node, ast.Name) and node.id in _WORDS:
        return _WORDS[node.id]
    if isinstance(node, ast.Constant) and isinstance(node.value, str | int | None):
        return node.value
    raise ValueError
