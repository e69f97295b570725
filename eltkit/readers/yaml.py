"""The reader for YAML. Every value stays as it is written: 010 is not octal, and NO is not false. Tags are ignored."""

import io
import json
import re
from collections.abc import Collection, Iterator
from typing import IO, Any

import pyarrow as pa
import yaml

from eltkit.errors import DataError
from eltkit.project.layout import Layout
from eltkit.readers.base import NEXT_RECORD, Findings, Outline
from eltkit.readers.content import LONGEST_RECORD, Content, TooLongError
from eltkit.readers.nested.outline import outline_of
from eltkit.readers.nested.records import DEEPEST, TOO_DEEP, Flat, Records, Search
from eltkit.readers.nested.table import Tree
from eltkit.readers.nested.walk import LIST, OBJECT, OTHER, Walk, as_line, documents_of

# Aliases may stand for this much text in all, and for ALIAS_RATIO times the text that has been read.
FREE_ALIASES = 16 << 20
ALIAS_RATIO = 100
_NULLS = {"", "~", "null", "Null", "NULL"}
_LITERAL = re.compile(r"true|false|-?[0-9]+(?:[eE][-+]?[0-9]+)?|-?[0-9]+\.[0-9]+(?:[eE][-+]?[0-9]+)?")
_KINDS = {yaml.MappingStartEvent: OBJECT, yaml.SequenceStartEvent: LIST}
_ENDS = (yaml.MappingEndEvent, yaml.SequenceEndEvent)


def _tree(content: Content, layout: Layout) -> Tree:
    def walk(search: Search) -> Iterator[Records | Flat]:
        try:
            yield from Walk(_Parser(content, layout), search)
        except yaml.MarkedYAMLError as error:
            problem = TOO_DEEP if "nesting depth" in str(error.problem) else f"not valid YAML: {error.problem}"
            raise DataError(f"{problem}.", error.problem_mark.line + 1 if error.problem_mark else None) from None
        except yaml.reader.ReaderError as error:
            advice = "If the file is in another encoding, set encoding in rules.csv."
            raise DataError(f"not valid YAML: {error.reason}, at byte {error.position:,}. {advice}") from None

    return Tree(walk, layout)


def read(content: Content, layout: Layout, findings: Findings) -> Iterator[pa.RecordBatch]:
    return _tree(content, layout).read(findings)


def outline(content: Content, layout: Layout) -> Outline:
    return outline_of(lambda own: _tree(content, own), layout)


def excerpt(content: Content, layout: Layout, lines: Collection[int], out: IO[bytes]) -> None:
    documents = (as_line(document) for document in documents_of(_tree(content, layout), lines))
    # JSON is YAML, but for a few characters that YAML wants escaped.
    text = "".join(f"---\n{document}\n" for document in documents)
    text = re.sub("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda found: json.dumps(found[0])[1:-1], text)
    out.write(text.encode(layout.encoding, "backslashreplace"))


class _Source:
    """The file that libyaml reads. It refuses to hand over more than the limit for any one record."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._block = filter(None, blocks), io.BytesIO()
        self.offset, self.record_start, self.record_line = 0, 0, 1

    def read(self, size: int = -1, /) -> bytes:
        if self.offset - self.record_start > LONGEST_RECORD:
            raise TooLongError(self.record_line)
        if not (data := self._block.read(size)):
            self._block = io.BytesIO(next(self._blocks, b""))
            data = self._block.read(size)
        self.offset += len(data)
        return data


class _Parser:
    """A `PullParser` over libyaml's events."""

    def __init__(self, content: Content, layout: Layout) -> None:
        self._source = _Source(content.utf8_blocks(layout.encoding))
        self._next: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)(self._source).get_event
        self._next()
        self._event = self._next()
        # With a decimal comma, a bare 1.234 may be text like any other.
        self._has_numbers = layout.thousands != "."
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._aliased = 0

    @property
    def line(self) -> int:
        return int(self._event.start_mark.line) + 1

    @property
    def offset(self) -> int:
        return self._source.offset + self._aliased

    def documents(self) -> Iterator[None]:
        while type(self._event) is yaml.DocumentStartEvent:
            self._event = self._next()
            yield
            self._event = self._next()

    def kind(self) -> str:
        return _KINDS.get(type(self._event), OTHER)

    def items(self) -> Iterator[None]:
        self._event = self._next()
        while type(self._event) not in _ENDS:
            yield
        self._event = self._next()

    def members(self) -> Iterator[str]:
        for _ in self.items():
            yield self._key(self._event)

    def _key(self, event: Any) -> str:
        if type(event) is not yaml.ScalarEvent:
            raise DataError("a key must be plain text.", event.start_mark.line + 1)
        self._event = self._next()
        return str(event.value)

    def skip(self, depth: int = 0) -> None:
        if self.kind() == OTHER or self._event.anchor or depth > 2:
            self.value()
        else:
            for _ in self.items():
                self.skip(depth + 1)

    def value(self) -> Any:
        self._source.record_start, self._source.record_line = self._source.offset, self.line
        value = self._built(self._event, 0)
        self._event = self._next()
        return value

    def run(self, first: int, in_list: bool, search: Search) -> tuple[list[int], list[Any]] | Flat:
        return [first * NEXT_RECORD + self.line], [self.value()]

    def _built(self, event: Any, depth: int) -> Any:
        kind, aliased, last = type(event), self._aliased, event
        value: Any
        if kind is yaml.ScalarEvent:
            value = event.value
            if not event.style and not event.tag:
                value = (
                    None
                    if value in _NULLS
                    else value.encode()
                    if self._has_numbers and _LITERAL.fullmatch(value)
                    else value
                )
        elif kind is yaml.AliasEvent:
            return self._alias(event)
        elif depth > DEEPEST:
            raise DataError(f"{TOO_DEEP}.", event.start_mark.line + 1)
        elif kind is yaml.SequenceStartEvent:
            value = []
            while type(last := self._next()) is not yaml.SequenceEndEvent:
                value.append(self._built(last, depth + 1))
        else:
            value, merged = [], list[tuple[str, Any]]()
            while type(last := self._next()) is not yaml.MappingEndEvent:
                key = self._key(last)
                (merged if key == "<<" and not last.style else value).append((key, self._built(self._event, depth + 1)))
            value = _with_merged(value, merged, event) if merged else tuple(value)
        if event.anchor:
            self._anchors[event.anchor] = value, last.end_mark.index - event.start_mark.index + self._aliased - aliased
        return value

    def _alias(self, event: Any) -> Any:
        line = event.start_mark.line + 1
        if event.anchor not in self._anchors:
            raise DataError(
                f"the alias *{event.anchor} has no anchor that ends before it, outside the list of records.", line
            )
        value, size = self._anchors[event.anchor]
        self._aliased += size
        if self._aliased > max(FREE_ALIASES, ALIAS_RATIO * event.end_mark.index):
            limit = f"{FREE_ALIASES >> 20} MB and {ALIAS_RATIO} times the file's own text"
            raise DataError(f"its aliases expand to over {limit}, which is the limit.", line)
        return value


def _with_merged(own: list[tuple[str, Any]], merged: list[tuple[str, Any]], event: Any) -> tuple[tuple[str, Any], ...]:
    """A mapping's own keys beat those of `<<`, and an earlier source beats a later one."""
    known = {key for key, _ in own}
    for source in (source for _, value in merged for source in (value if type(value) is list else [value])):
        if type(source) is not tuple:
            raise DataError("<< can merge only mappings.", event.start_mark.line + 1)
        own += [pair for pair in source if pair[0] not in known]
        known.update(key for key, _ in source)
    return tuple(own)
