"""Changing one row of rules.csv, and leaving the others as their author saved them."""

import codecs
import csv
import io
from collections.abc import Mapping, Sequence

from eltkit.project.feeds import rules_header, rules_rows


class RulesSheet:
    """The text of rules.csv, for editing. `data` is a file that has been read without error, or is empty."""

    def __init__(self, data: bytes) -> None:
        self._mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
        text = data.decode("utf-8-sig").rstrip("\x1a")
        self._lines = io.StringIO(text if text.strip(' \t\r\n,;|"') else "name\n", newline="").readlines()
        plain = [line.rstrip("\r\n") + "\n" for line in self._lines]
        self._start, self._delimiter, self.columns = rules_header(plain)
        self._end = self._lines[self._start][len(plain[self._start]) - 1 :] or "\n"
        listed = list(rules_rows("".join(plain)))
        self.rows = {row["name"]: row for _, row in listed}
        self._first_lines = {row["name"]: (place.line or 0) - 1 for place, row in listed}

    def with_row(self, name: str | None, row: Mapping[str, str]) -> bytes:
        """The file with `row` in place of the feed `name`, or at the end. Columns that it lacks are added."""
        return self._with(name, [row])

    def with_new_rows(self, rows: Sequence[Mapping[str, str]]) -> bytes:
        return self._with(None, rows)

    def _with(self, name: str | None, rows: Sequence[Mapping[str, str]]) -> bytes:
        filled = dict.fromkeys(column for row in rows for column, value in row.items() if value)
        added = [column for column in filled if column not in self.columns]
        columns = [*self.columns, *added]
        new = self._end.join(self._written([row.get(column, "") for column in columns]) for row in rows)
        lines, at = self._lines[: self._start], self._start
        reader = csv.reader(self._lines[at:], delimiter=self._delimiter, skipinitialspace=True)
        for cells in reader:
            text = "".join(self._lines[at : self._start + reader.line_num])
            body = text.rstrip("\r\n")
            end = text[len(body) :] or self._end
            if name is not None and at == self._first_lines[name]:
                body = new
            elif at == self._start:
                body = self._delimiter.join([body, *added])
            elif len(cells) == len(self.columns):
                body += self._delimiter * len(added)
            lines.append(body + end)
            at = self._start + reader.line_num
        return self._mark + "".join([*lines, new + self._end] if rows and name is None else lines).encode()

    def _written(self, cells: list[str]) -> str:
        out = io.StringIO()
        csv.writer(out, delimiter=self._delimiter).writerow(cells)
        return out.getvalue().removesuffix("\r\n")
