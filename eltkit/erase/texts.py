"""Finding erased values in text that is not read as records: a broken line, say, or a column that has no field."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain

from ahocorasick_rs import AhoCorasick

from eltkit.errors import DataError
from eltkit.readers.content import Content

# A value that is a part of a longer word or address is somebody else's.
_RUNS_IN, _RUNS_ON = re.compile(r"[\w.@-]"), re.compile(r"[\w@-]|\.\w")
# The bytes of a block that are searched again with the next, for a value that lies across both.
_OVERLAP = 4096


class Texts:
    """Any number of values, which are sought all at once and in any letter case."""

    def __init__(self, values: Sequence[str]) -> None:
        lowered = list({value.lower() for value in values})
        self._finder = AhoCorasick(lowered, store_patterns=False)
        self._sought = set(range(len(lowered)))

    def __bool__(self) -> bool:
        return bool(self._sought)

    def _found(self, text: str) -> Iterator[int]:
        """The numbers of the values in the text. One that is at either end is passed over, since it may be cut."""
        text = text.lower()
        for number, start, end in self._finder.find_matches_as_indexes(text, overlapping=True):
            is_inside = number in self._sought and start > 0 and end + 2 <= len(text)
            if is_inside and not _RUNS_IN.match(text, start - 1) and not _RUNS_ON.match(text, end):
                yield number

    def drop_those_in(self, others: Iterable[str]) -> None:
        """Stop seeking the values that these texts have too."""
        for number in self._found("\0".join(["", *others, "\0"])):
            self._sought.discard(number)

    def are_in(self, line: str) -> bool:
        return any(True for _ in self._found(f" {line}  "))

    def are_in_file(self, content: Content) -> bool:
        window = b" "
        # A workbook or a Parquet file is not text, and can't be searched in this way.
        with suppress(DataError):
            for block in chain(content.utf8_blocks(content.layout.encoding), [b"  "]) if self else ():
                window = window[-_OVERLAP:] + block
                if any(True for _ in self._found(window.decode(errors="ignore"))):
                    return True
        return False
