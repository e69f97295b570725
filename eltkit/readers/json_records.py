"""Splitting JSON text into records, one at a time, strictly and with every number as it is spelt."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from eltkit.errors import DataError
from eltkit.readers.base import NEXT_RECORD

_SPACE = re.compile(r"[ \t\r\n]*")
_REST_OF_LINE = re.compile(r"([^\n]*)\s*?(\n\{|\Z)?")


class Number(str):
    """A JSON number's own text."""


class Members(list[tuple[str, Any]]):
    """An object's keys and values, repeats included."""


class Record(NamedTuple):
    position: int
    text: str
    value: Any
    problem: str | None = None


def _no_constant(word: str) -> None:
    raise ValueError(f"{word} is not a JSON value")


_DECODER = json.JSONDecoder(
    parse_float=Number, parse_int=Number, parse_constant=_no_constant, object_pairs_hook=Members
)


def as_text(value: Any) -> str | None:
    """A value as a field's text. Objects and lists stay JSON."""
    return value if value is None or isinstance(value, str) else _spelt(value)


def _spelt(value: Any) -> str:
    if isinstance(value, Members):
        return "{" + ",".join([f"{_spelt(key)}:{_spelt(item)}" for key, item in value]) + "}"
    if isinstance(value, list):
        return "[" + ",".join([_spelt(item) for item in value]) + "]"
    return value if isinstance(value, Number) else json.dumps(value, ensure_ascii=False)


class Splitter:
    """Takes a file's text chunk by chunk. `unfinished` is the end of the last chunk, to be given again."""

    def __init__(self) -> None:
        self.line = 1
        self.count = 0
        self.in_array = False
        self.expects = "start"
        self.unfinished = ""

    @property
    def position(self) -> int:
        return self.count * NEXT_RECORD + self.line

    def split(self, text: str, final: bool) -> Iterator[Record]:
        at, self.unfinished = 0, ""
        while (start := _past_space(text, at)) < len(text):
            self.line += text.count("\n", at, start)
            if self._punctuation(text[start]):
                at = start + 1
            elif record := self._record(text, start, final):
                yield record
                self.line += record.text.count("\n")
                self.count += 1
                at, self.expects = start + len(record.text), "comma" if self.in_array else "value"
            else:
                self.unfinished = text[start:]
                return
        self.line += text.count("\n", at)
        if final and self.in_array and self.expects != "nothing":
            raise DataError("the JSON is cut short: its array is never closed.", self.line)

    def _punctuation(self, sign: str) -> bool:
        following = {
            ("start", "["): "first",
            ("first", "]"): "nothing",
            ("comma", "]"): "nothing",
            ("comma", ","): "value",
        }
        if expects := following.get((self.expects, sign)):
            self.in_array, self.expects = True, expects
        elif self.expects in ("comma", "nothing"):
            wanted = "a comma or ]" if self.expects == "comma" else "nothing after the array"
            raise DataError(f"not valid JSON: expected {wanted}.", self.line)
        return expects is not None

    def _record(self, text: str, start: int, final: bool) -> Record | None:
        # In JSON Lines a bad line spoils no other, and is known by the next one starting a new object.
        line = None if self.in_array else _REST_OF_LINE.match(text, start)
        alone = line is not None and line[2] is not None and (final or line[2] != "")
        source, offset = (line[1], 0) if line and alone else (text, start)
        try:
            value, end = _DECODER.raw_decode(source, offset)
        except (ValueError, RecursionError) as error:
            cause = (
                "it is nested too deeply" if isinstance(error, RecursionError) else getattr(error, "msg", str(error))
            )
            problem = f"not valid JSON: {cause[0].lower()}{cause[1:]}".removesuffix(" at").removesuffix(" starting")
            if alone:
                return Record(self.position, source, None, problem)
            position = getattr(error, "pos", start)
            if not final and ("unterminated" in problem or not text[position:].strip()):
                return None
            raise DataError(problem + ".", self.line + text.count("\n", start, position)) from None
        if alone and (rest := source[end:].strip()) and not rest.startswith("{"):
            return Record(self.position, source, None, "not valid JSON: text follows the value")
        return Record(
            self.position, source[offset:end], value, None if isinstance(value, Members) else "not a JSON object"
        )


def _past_space(text: str, at: int) -> int:
    return found.end() if (found := _SPACE.match(text, at)) else at
