"""Regular expressions, as far as RE2 and Postgres agree on them."""

import re

from eltkit.transpile.generator import Call, Function
from eltkit.transpile.texts import texts
from eltkit.transpile.values import Value

# RE2's classes are ASCII.
_CLASSES = {"d": "0-9", "w": "0-9A-Za-z_", "s": r" \t\n\f\r"}
_ATOM = re.compile(
    r"(?P<set>\[\^?(?:\\[dws]|\\[^\w\s]|[^\\\[\]])+\])|(?P<class>\\[dwsDWS])|(?P<sign>\\[^\w\s])"
    r"|(?P<repeat>(?:[*+?]|\{\d{1,2}(?:,\d{0,2})?\})(?![*+?{]))|\((?:\?:|(?!\?))|[^\\\[\]{}*+?(]",
    re.DOTALL,
)


def _pattern(call: Call, *, extracts: bool = False) -> str:
    """RE2 takes the first match and Postgres the longest. They can differ only where there is a choice of branches."""
    pattern, at, pieces = call.fixed(1), 0, list[str]()
    while at < len(pattern):
        if not (atom := _ATOM.match(pattern, at)):
            raise call.refuse(f"with {pattern[at : at + 3]} in its pattern")
        if extracts and (atom[0] == "|" or (atom["repeat"] and pieces[-1:] == [")"])):
            raise call.refuse("with | or a repeated group in its pattern")
        if atom["class"]:
            pieces.append(f"[{'^' if atom[0][1].isupper() else ''}{_CLASSES[atom[0][1].lower()]}]")
        elif atom["set"]:
            pieces.append(re.sub(r"\\(.)", lambda escape: _CLASSES.get(escape[1], escape[0]), atom[0]))
        else:
            pieces.append(r"[^\n]" if atom[0] == "." else atom[0])
        at = atom.end()
    return "".join(pieces)


def _matches(call: Call) -> Value:
    call.takes(2)
    pattern = _pattern(call) if call.name == "regexp_matches" else f"^(?:{_pattern(call)})$"
    return call.generator.condition(f"{texts(call, 1)[0]} ~ {call.generator.string(pattern)}")


def _replace(call: Call) -> str:
    generator, replacement, flags = call.generator, call.fixed(2), call.fixed(3, "")
    if flags not in ("", "g") or not re.fullmatch(r"(?:[^\\]|\\[1-9])*", replacement):
        raise call.refuse("with these options, or this replacement")
    if flags and generator.constant(f"regexp_matches('', {call.arguments[1].constant})").text == "true":
        raise call.refuse("with a pattern that can match nothing at all")
    arguments = ", ".join(map(generator.string, (_pattern(call, extracts=True), replacement, flags)))
    return f"REGEXP_REPLACE({texts(call, 1)[0]}, {arguments})"


def _extract(call: Call) -> str:
    call.takes(2, 3)
    if not (group := call.fixed(2, "0")).isdigit():
        raise call.refuse("with names for its groups")
    (text,), pattern = texts(call, 1), call.generator.string(f"({_pattern(call, extracts=True)})")
    found = f"COALESCE((REGEXP_MATCH({text}, {pattern}))[{int(group) + 1}], '')"
    return f"CASE WHEN {text} IS NOT NULL THEN {found} END"


FUNCTIONS: dict[str, Function] = {
    "regexp_matches": _matches,
    "regexp_full_match": _matches,
    "regexp_replace": _replace,
    "regexp_extract": _extract,
}
