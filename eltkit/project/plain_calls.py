"""Templates whose only Jinja is comments, and calls of `ref`, `source`, `config` or `var` with literal arguments.

Most models are like that, and rendering them directly costs a small part of compiling them. Anything on which Jinja's
syntax and Python's could differ, such as an escape in a string, is left to Jinja.
"""

import ast
import re
from dataclasses import dataclass
from typing import Any

OPENING = re.compile(r"\{[{%#]")
_TOKEN = r"""(?:'[^'\\\n]*'|"[^"\\\n]*")(?!['"])|(?>[A-Za-z_]\w*)(?!['"])|(?:0|[1-9]\d*)\b|[ \t\n,=:\[\]{}]"""
_CALL = re.compile(rf"\{{\{{\s*((ref|source|config|var)\((?:{_TOKEN})*+\))\s*\}}\}}", re.ASCII)
_COMMENT = re.compile(r"\{#(?![-+])(?:[^#]|#(?!\}))*+(?<![-+])#\}")
_CONSTANTS = {"true": True, "false": False, "none": None}


@dataclass(frozen=True)
class PlainCall:
    """One call in a template, with the line that it starts on."""

    function: str
    line: int
    node: ast.Call

    def arguments(self) -> tuple[list[Any], dict[str, Any]]:
        """They are made anew each time, since the function may keep and change a list."""
        named = {str(keyword.arg): _value(keyword.value) for keyword in self.node.keywords}
        return [_value(argument) for argument in self.node.args], named


def plain_parts(text: str) -> list[str | PlainCall] | None:
    """The template's texts and calls, in order, or None if it has any other Jinja."""
    if "\r" in text:
        return None
    parts: list[str | PlainCall] = []
    position = 0
    while opening := OPENING.search(text, position):
        parts.append(text[position : opening.start()])
        if found := _CALL.match(text, opening.start()):
            if not (call := _parse(found[1], found[2], text.count("\n", 0, found.start(1)) + 1)):
                return None
            parts.append(call)
        elif not (found := _COMMENT.match(text, opening.start())):
            return None
        position = found.end()
    return [*parts, text[position:]]


def _parse(source: str, function: str, line: int) -> PlainCall | None:
    try:
        node = ast.parse(source, mode="eval").body
        assert isinstance(node, ast.Call)
        call = PlainCall(function, line, node)
        return call if len(call.arguments()[1]) == len(node.keywords) else None
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name) if name in _CONSTANTS:
            return _CONSTANTS[name]
        case ast.List(items):
            return [_value(item) for item in items]
        case ast.Dict(keys, items):
            return {_value(key): _value(item) for key, item in zip(keys, items, strict=True)}
    raise ValueError("not a literal")
