"""A pattern for one value, rewritten to test many at once. RE2 takes as long to start a match as to read 20 bytes."""

import re
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

_ATOM = re.compile(
    r"\\n\?\\z|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]|\\[pPx]\{[^}]*\}|\\[pP].|\\x..|\\[0-7]{1,3}|\\."
    r"|\(\?[a-zA-Z-]*[:)]|\(\?P?<\w+>|\{[0-9,]+\}|.",
    re.DOTALL,
)
_ANCHORS = {"^": "(?m:^)", r"\A": "(?m:^)", "$": "(?m:$)", r"\z": "(?m:$)", r"\n?\z": "(?m:$)"}


@cache
def for_every_line(re2: str) -> str | None:
    """A pattern that matches a text if `re2` matches somewhere in each of its lines, or None if there is none.

    No part of it can match a line break, so no match runs from one line into the next.
    """
    atoms = [_within_a_line(atom) for atom in _ATOM.findall(re2)]
    if None in atoms:
        return None
    line = rf"[^\n]*(?:{''.join(filter(None, atoms))})[^\n]*"
    return rf"\A(?:{line}\n)*{line}\z"


def _within_a_line(atom: str) -> str | None:
    if atom in _ANCHORS:
        return _ANCHORS[atom]
    if atom.startswith("(?"):
        # With the flag s, a dot would match a line break.
        return None if "s" in atom and not atom.endswith(">") else atom
    if atom == r"\Q":
        return None
    if atom.startswith("[^"):
        return None if atom.endswith("-]") else rf"{atom[:-1]}\n]"
    if atom.startswith(("[", "\\", "\n")):
        try:
            return None if pc.match_substring_regex("\n", atom).as_py() else atom
        except pa.ArrowInvalid:
            return None
    return atom
