"""What the formats made of lines share: the footer, NULs, and copying out the lines of some records."""

import codecs
import io
import re
from array import array
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from eltkit.errors import DataError, plural
from eltkit.project import perl
from eltkit.project.layout import Layout, Quoting
from eltkit.project.rules import parse_rule
from eltkit.readers.base import LINE, Findings, counted_from
from eltkit.readers.cells import is_text, shown_bytes, why_not_text
from eltkit.readers.content import Chunks, Content, count_lines
from eltkit.readers.control_lines import ControlLines, has_control_lines
from eltkit.results import Fault

_LONGEST_FOOTER = 1 << 18
_JUDGED_LINES = 100


def text_blocks(content: Content, layout: Layout, findings: Findings, *, quoted: bool = False) -> Iterator[bytes]:
    """The text as UTF-8, less what the layout says to take out. If it is `quoted`, a value may hold line breaks."""
    blocks = content.utf8_blocks(layout.encoding)
    if "nul" in layout.clean:
        blocks = _without_nul(blocks, findings)
    blocks = without_control_lines(blocks, layout, findings, layout.quoting if quoted else None)
    return _without_footer(blocks, layout, findings) if layout.footer else blocks


def without_control_lines(
    blocks: Iterator[bytes], layout: Layout, findings: Findings, quoting: Quoting | None = None
) -> Iterator[bytes]:
    if not has_control_lines(layout):
        return blocks
    findings.control = ControlLines(layout, quoting)
    return findings.control.blanked(blocks)


def skipped_lines(layout: Layout, findings: Findings) -> int:
    """How many lines `skip` comes to, with the comments that have been found among them."""
    return (findings.control.skip if findings.control else layout.skip) or 0


def require_lines(layout: Layout, findings: Findings) -> None:
    """Raise DataError if the controlfile counts on lines, and the file's reader knows of none."""
    controlfile = layout.controlfile
    current = (findings.of_parts or [findings])[-1]
    if (
        controlfile
        and (controlfile.control_records or controlfile.from_above)
        and not (current.control or current.of_parts)
    ):
        rule = f"@{controlfile.control_records[0].kind}" if controlfile.control_records else "from(above)"
        raise DataError(f"{controlfile.path} has {rule}, which needs a format that is made of lines or rows.")


def _without_nul(blocks: Iterator[bytes], findings: Findings) -> Iterator[bytes]:
    removed, line, last = 0, 1, b""
    for block in blocks:
        if not removed:
            above = block.partition(b"\0")[0]
            line, last = line + count_lines(last + above) - count_lines(last), above[-1:]
        kept = block.replace(b"\0", b"")
        removed += len(block) - len(kept)
        yield kept
    if removed:
        findings.warn(f"removed {plural(removed, 'NUL byte')}, the first on line {line}")


def footer_start(lines: Sequence[str], layout: Layout, findings: Findings) -> int:
    """Where the footer starts among a file's last `lines`. Blank ones don't count."""
    filled = [at for at, line in enumerate(lines) if line.strip(" \t\r\n,;|\x1a\x1f" + (layout.delimiter or ""))]
    if isinstance(layout.footer, int):
        # A trailer is the footer's last line, and is blank by now.
        trailer = findings.control and findings.control.ends.get("trailer")
        if not (count := layout.footer - bool(trailer and trailer.groups is not None)):
            return len(lines)
        if count > len(filled):
            raise DataError(f"the file has fewer lines than its footer of {count}.")
        first = lines[filled[-count]].strip(" \r\n\x1f").replace("\x1f", ", ")
        findings.footer = [] if layout.trust_skip else [lines[at].rstrip("\r\n\x1a") for at in filled[-count:]]
        findings.warn(f'left out {plural(count, "line")} as the footer, from "{first[:60]}"')
    else:
        search = perl.translate(*parse_rule(str(layout.footer)).args).compiled().search
        count = next((at for at, line in enumerate(reversed(filled)) if not search(lines[line].rstrip())), len(filled))
    return filled[-count] if count else len(lines)


def _without_footer(blocks: Iterator[bytes], layout: Layout, findings: Findings) -> Iterator[bytes]:
    tail = b""
    for block in blocks:
        tail += block
        if len(tail) > 2 * _LONGEST_FOOTER:
            yield tail[:-_LONGEST_FOOTER]
            tail = tail[-_LONGEST_FOOTER:]
    lines = tail.splitlines(keepends=True)
    yield b"".join(lines[: footer_start([line.decode(errors="replace") for line in lines], layout, findings)])


def all_lines(content: Content, layout: Layout) -> Iterator[tuple[pa.Array, pa.Array]]:
    """Every line that isn't blank, be it a record or not, in lots with their numbers."""
    return read_lines(content, replace(layout, controlfile=None, skip=None, footer=None, comment=None), Findings())


def read_lines(
    content: Content, layout: Layout, findings: Findings, top: dict[int, str] | None = None
) -> Iterator[tuple[pa.Array, pa.Array]]:
    """For formats with a record on each line: the lines that aren't blank, and their numbers. At least one lot.

    The last of the lines that `skip` passes over are put in `top`, by their numbers.
    """
    chunks, line = Chunks(text_blocks(content, layout, findings)), 1
    while True:
        data = chunks.take(line)
        data = data.removesuffix(b"\x1a") if chunks.final else data
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        lines = pc.split_pattern(pa.array([data.removesuffix(b"\n")], pa.binary()), b"\n").values
        skipped = min(max(skipped_lines(layout, findings) - line + 1, 0), len(lines))
        if top is not None:
            last = range(max(skipped - _JUDGED_LINES, 0), skipped)
            top |= {line + at: lines[at].as_py().decode(errors="replace") for at in last}
        numbers, line = counted_from(line, len(lines))[skipped:], line + len(lines)
        lines = lines[skipped:]
        if not is_text(data):
            good = [
                _passes(*pair, layout, findings) for pair in zip(lines.to_pylist(), numbers.to_pylist(), strict=True)
            ]
            lines, numbers = (column.filter(pa.array(good, pa.bool_())) for column in (lines, numbers))
        lines = lines.view(pa.string())
        if b"\f" in data or (not data.isascii() and codecs.BOM_UTF8 in data):
            # A page break, or the start of a file that was joined on, is no part of a record.
            lines = pc.replace_substring_regex(lines, "^[\f\ufeff]+", "")
        blank = pc.or_(pc.ascii_is_space(lines), pc.equal(pc.binary_length(lines), 0))
        yield (
            (lines.filter(pc.invert(blank)), numbers.filter(pc.invert(blank))) if blank.true_count else (lines, numbers)
        )
        if chunks.final:
            return


def _passes(data: bytes, line: int, layout: Layout, findings: Findings) -> bool:
    if is_text(data):
        return True
    text = data.decode(errors="surrogateescape")
    findings.reject(line, Fault(line, None, shown_bytes(text), why_not_text(text, layout)))
    return False


def copy_records(
    read: Callable[[Content, Layout, Findings], Iterator[pa.RecordBatch]],
    content: Content,
    layout: Layout,
    lines: Collection[int],
    out: IO[bytes],
) -> None:
    """An excerpt, byte for byte: the records that start on `lines`, their headings, and what is around all records."""
    findings = Findings(accepted=True)
    found = [batch[LINE] for batch in read(content, layout, findings)]
    ordered = pa.chunked_array([*found, pa.array(findings.bad_lines, pa.int64())]).combine_chunks().sort()
    starts = array("q", ordered.buffers()[1].to_pybytes()[: 8 * len(ordered)])
    starts.append(1 << 62)
    needed = findings.control.needed_lines if findings.control else set()
    if layout.footer:
        chunks, starts[-1] = Chunks(text_blocks(content, layout, findings)), 1
        while not chunks.final:
            starts[-1] += count_lines(chunks.take(1))
    with content.open() as (_, stream):
        source = io.TextIOWrapper(stream, layout.encoding, "surrogateescape", newline="")
        copy = io.TextIOWrapper(out, layout.encoding, "surrogateescape", newline="")
        end, blanks = 0, ""
        for number, line in enumerate(source, 1):
            if number in lines:
                end, blanks = starts[bisect_right(starts, number)], ""
            if not starts[0] <= number < starts[-1] or number in needed:
                copy.write(line)
            elif number < end and re.fullmatch(r"\s*", line):
                blanks += line
            elif number < end:
                copy.write(blanks + line)
                blanks = ""
        copy.detach()
