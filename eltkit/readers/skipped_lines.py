"""Checking that a line which is about to be skipped, as a title, a header or a footer, is not really a record."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from eltkit.errors import DataError
from eltkit.project.controlfile import Field
from eltkit.project.layout import Layout
from eltkit.project.names import TOTALS
from eltkit.project.rules import DATE_RULES, NUMBER_RULES

_NUMBER = re.compile(r"[-+(]?[$€£]?[.,]?[0-9][0-9.,' ]*(?:[eE][-+]?[0-9]+)?[)%]?")
_MOMENT = re.compile(r"[0-9]{1,4}[-/.: ](?:[0-9]{1,2}|[A-Za-z]{3,9})[-/.: 0-9TZ+APMapm]*")
_YEAR = re.compile("(19|20)[0-9][0-9]")
_TRUTHS = ("true", "false", "t", "f", "yes", "no", "y", "n", "on", "off", "1", "0")
# What reports and control records start with.
_LABEL = re.compile(
    r"#.*|.*:|((grand |sub[- ]?)?total|sum|gesamt|trailer|footer|header|checksum|end|printed|generated|created|exported"
    r"|report|page|period|count|rows?|records?|lines?|number of)\b.*|"
    r"date|day|week|month|quarter|year|version|hdr|trl|tlr|eof|(?-i:[HT])",
    re.IGNORECASE,
)
_MEANT = "If it is meant to be left out, set trust_skip to Y in rules.csv."


def _kind(cell: str) -> str:
    return "number" if _NUMBER.fullmatch(cell) else "moment" if _MOMENT.fullmatch(cell) else "text"


@dataclass(frozen=True)
class RecordForm:
    """What a file's records look like: the field of each column, where it has one, and a way to the first few."""

    layout: Layout
    fields: Sequence[Field | None]
    sample: Callable[[], Sequence[Sequence[str]]]

    def refuse_title(self, cells: Sequence[str], line: int) -> None:
        if self._fits(cells, plain=len(self.fields)):
            cause = "this looks like a record, yet it is above the header."
            raise DataError(cause, line, advice="If it is a title, set trust_skip to Y in rules.csv.")

    def refuse_skipped(self, cells: Sequence[str], line: int) -> None:
        if self._fits(cells):
            raise skipped_is_record(line)

    def refuse_units(self, cells: Sequence[str], line: int) -> None:
        if self._fits(cells):
            raise DataError("this looks like a record, where the row of units should be.", line, advice=_MEANT)

    def refuse_header(self, cells: Sequence[str], line: int) -> None:
        """Columns that are numbered, as months or sizes may be, are names."""
        numbers = [int(cell) for cell in cells if re.fullmatch(r"\s*[0-9]{1,9}\s*", cell)]
        counted = len(numbers) > 2 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
        if not counted and any(_kind(cell.strip()) != "text" for cell in cells) and self._fits(cells, by_value=False):
            advice = "If the file has no header, set skip to 0 in rules.csv. If this is one, set trust_skip to Y."
            raise DataError("this looks like a record, where the header should be.", line, advice=advice)

    def refuse_footer(self, lines: Iterable[Sequence[str]]) -> None:
        """A record that fills only as many columns as another does may well be the last."""
        for cells in lines:
            fewest = min((len(self._filled(row)) for row in self.sample()), default=len(self.fields))
            if self._fits(cells, plain=fewest):
                raise footer_is_record(", ".join(cell.strip() for cell in cells))

    def _filled(self, cells: Sequence[str]) -> list[str]:
        return [cell for cell in map(str.strip, cells) if cell and cell not in self.layout.null]

    def _fits(self, cells: Sequence[str], *, plain: int | None = None, by_value: bool = True) -> bool:
        """Whether no cell speaks against its being a record, and one speaks for it.

        With `plain`, it is enough that it fills so many columns, as a header would too.
        """
        cells, width, filled = [cell.strip() for cell in cells], len(self.fields), self._filled(cells)
        if self.layout.trust_skip or len(cells) < width or any(cells[width:]) or len(filled) < min(max(width, 1), 2):
            return False
        own = sorted(map(str.lower, filled))
        others = [row for row in self.sample() if len(row) >= width and sorted(c.strip().lower() for c in row) != own]
        columns = [{row[at].strip() for row in others} for at in range(width)]
        if (_LABEL.fullmatch(cells[0]) and cells[0] not in columns[0]) or any(map(TOTALS.fullmatch, cells)):
            return False
        if not cells[0] and "" not in columns[0]:
            return False
        signs = [self._sign(*column, by_value) for column in zip(cells, self.fields, columns, strict=False)]
        return False not in signs and (True in signs or (plain is not None and len(filled) >= plain and width > 1))

    def _sign(self, cell: str, field: Field | None, values: set[str], by_value: bool) -> bool | None:
        """True if the cell is like the column's values, False if it can't be one of them, and None if it may be."""
        if not cell or cell in self.layout.null:
            return None if not field or field.nullable or field.rule("default") else False
        kinds = {_kind(value) for value in values if value and value not in self.layout.null}
        if field and (listed := field.rule("in")):
            return cell in listed.args
        if field and field.rule("boolean"):
            return cell.lower() in _TRUTHS
        if field and field.rule(*NUMBER_RULES):
            kinds = {"number"}
        elif field and field.rule(*DATE_RULES, "range"):
            kinds = (kinds or {"number", "moment"}) if any(map(str.isdigit, cell)) else {"moment"}
        elif not values and not field:
            # The file has no other record to go by.
            kinds = {_kind(cell)}
        if kinds and _kind(cell) not in kinds:
            return False
        if _YEAR.fullmatch(cell) and not any(map(_YEAR.fullmatch, values)):
            return None
        return (bool(kinds) and _kind(cell) != "text") or (by_value and cell in values) or None


def skipped_is_record(line: int) -> DataError:
    cause = "this looks like a record, yet skip leaves it out. The file may lack its header."
    return DataError(cause, line, advice=_MEANT)


def footer_is_record(text: str) -> DataError:
    return DataError(
        f'"{text[:60]}" looks like a record, yet footer leaves it out. The file may be cut short.', advice=_MEANT
    )
