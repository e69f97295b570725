"""Perl patterns, rewritten so that RE2 and the `regex` library each give Perl's answer.

`\\d` alone departs from Perl: it means 0 to 9, not every script's digits.
"""

import re
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import regex

_TOKEN = re.compile(
    r"\\Q(?P<quoted>.*?)(?:\\E|\Z)|\\x\{(?P<code>[0-9a-fA-F]{1,6})\}|\\[pPNgk]\{[^}]*\}|\\k<\w+>|\\g-?\d+|\\."
    r"|\[:\^?\w+:\]|\{,\d+\}|.",
    re.DOTALL,
)
_CLASSES = {
    r"\d": "0-9",
    r"\w": r"\p{L}\p{M}\p{Nd}\p{Pc}",
    r"\s": r"\t\n\x0b\f\r\x85\p{Z}",
    r"\h": r"\t\p{Zs}",
    r"\v": r"\n\x0b\f\r\x85\p{Zl}\p{Zp}",
}
# Inside brackets, where a class can't be negated.
_COMPLEMENTS = {r"\D": r"\x00-/:-" + chr(0x10FFFF), r"\H": r"\x00-\x08\x0a-\x1f\x85\S\p{Zl}\p{Zp}"}
_POSIX = {
    "[:alpha:]": r"\p{L}\p{M}",
    "[:alnum:]": r"\p{L}\p{M}0-9",
    "[:upper:]": r"\p{Lu}",
    "[:lower:]": r"\p{Ll}",
    "[:digit:]": "0-9",
    "[:word:]": _CLASSES[r"\w"],
    "[:space:]": _CLASSES[r"\s"],
}
_SAME_IN_BOTH = {r"\e": r"\x1b", r"\R": r"(?:\r\n|[\n\x0b\f\r\x85\p{Zl}\p{Zp}])", r"\N": r"[^\n]"}
# RE2 runs these, but only with their ASCII meaning.
_NOT_FOR_RE2 = re.compile(r"\\[bBWSHV]|\[:\^|\[:(print|graph|punct|blank|cntrl):\]|\\[1-9]")


@dataclass(frozen=True)
class Pattern:
    """One pattern in both spellings. `re2` is None where RE2 would give another answer.

    `re2_for_ascii` is the same for ASCII text. It leaves out the other letters, which take milliseconds to compile.
    """

    re2: str | None
    python: str
    re2_for_ascii: str

    def compiled(self) -> "regex.Pattern[str]":
        import regex

        return regex.compile(self.python)


@cache
def translate(perl: str, flags: str = "") -> Pattern:
    """Rewrite a Perl pattern for RE2 and for `regex`. Raises ValueError if Perl would refuse it."""
    import regex

    source = f"(?{flags}){perl}" if flags else perl
    multiline = re.search(r"\(\?[a-z]*m[a-z]*[-:)]", source) is not None
    re2, for_ascii, python, fit, class_start = "", "", "", True, None
    for token in _TOKEN.finditer(source):
        text = token[0]
        if class_start is None:
            both = _outside_class(token)
            class_start = token.end() + source.startswith("^", token.end()) if text == "[" else None
        elif text == "]" and token.start() > class_start:
            both, class_start = text, None
        else:
            both = (
                _CLASSES.get(text)
                or _COMPLEMENTS.get(text)
                or _POSIX.get(text)
                or _literal(token)
                or {"[": r"\["}.get(text, text)
            )
        if multiline and text == "^" and class_start is None:
            # Perl finds no line after a final newline.
            both, fit = r"(?:\A|(?<=\n)(?!\Z))", False
        at_end = class_start is None and (text == r"\Z" or (text == "$" and not multiline))
        # In RE2 this spelling consumes the last newline, which matters only if more of the pattern follows.
        fit &= not (at_end and source[token.end() :].lstrip(")")[:1] not in ("", "|"))
        fit &= not _NOT_FOR_RE2.fullmatch(both) and r"\S" not in both and not both.startswith("[:^")
        re2 += (own := r"\n?\z" if at_end else both)
        for_ascii += text if text in (r"\w", r"\W") or text in _POSIX.keys() - {"[:space:]"} else own
        python += r"(?=\n?\Z)" if at_end else {r"\z": r"\Z"}.get(both, both)
    pattern = Pattern(re2 if fit else None, python, for_ascii)
    try:
        pattern.compiled()
    except (regex.error, RecursionError, OverflowError) as error:
        raise ValueError(f"is not a valid pattern: {getattr(error, 'msg', error)}.") from None
    return pattern


def _literal(token: re.Match[str]) -> str | None:
    if token["quoted"] is not None:
        return "".join(c if c.isalnum() or not c.isascii() else f"\\x{ord(c):02x}" for c in token["quoted"])
    if token["code"]:
        code = int(token["code"], 16)
        return f"\\x{code:02x}" if code < 128 else chr(code)
    return None


def _outside_class(token: re.Match[str]) -> str:
    text = token[0]
    if (literal := _literal(token)) is not None:
        return literal
    if members := _CLASSES.get(text.lower()):
        return f"[{members}]" if text.islower() else f"[^{members}]"
    if text.startswith("{,"):
        return "{0" + text[1:]
    if text.startswith((r"\k", r"\g")) and (group := text[2:].strip("{}<>")):
        if re.fullmatch(r"-\d+", group):
            before = re.sub(r"\\.|\[\^?\]?[^\]]*\]", "", token.string[: token.start()])
            group = str(len(re.findall(r"\((?!\?)|\(\?P?<\w", before)) + 1 + int(group))
        return rf"\g<{group}>"
    return _SAME_IN_BOTH.get(text, text)
