"""Names of tables and columns."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

FILE_ID = "file_id"
# What spreadsheets and reports call a row of sums.
TOTALS = re.compile(
    r"(?i)(grand |overall |sub[- ]?)?(total[set]?|totaal|total général|sum|summ[ae]|gesamt(summe)?|összesen)"
    r"\b[\W\d]*"
)


@dataclass(frozen=True)
class TableName:
    """A table's schema and name."""

    schema: str
    name: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"

    @property
    def id(self) -> str:
        """A key that is the same for every spelling that DuckDB takes as this table."""
        return str(self).lower()


def normal(text: str) -> str:
    """A header or file name as an identifier: lower case, with `_` for each run of other characters."""
    text = unicodedata.normalize("NFC", text.strip()).lower()
    # Combining marks are part of the letters of many scripts, yet \w leaves them out.
    marks = "" if text.isascii() else "".join(c for c in text if unicodedata.category(c).startswith("M"))
    return re.sub(rf"[^\w{marks}]+", "_", text)


@lru_cache(1 << 14)
def squashed(text: str) -> str:
    """What is left of a name once case and spacing are ignored."""
    return normal(text).replace("_", "") or text.strip()


def distinct_names(cells: Iterable[str]) -> list[str]:
    """Column names for a header that no controlfile describes. Blank and repeated names get their own.

    `Price $` and `Price €` each get the same name in whichever order they come, or their values would change places.
    """
    cells = list(cells)
    wanted = [normal(cell) or f"column_{number}" for number, cell in enumerate(cells, 1)]
    signs = [re.sub(r"[\w\s]", "", cell) for cell in cells]
    reserved, given = set(wanted), {FILE_ID: -1}
    for at in sorted(range(len(cells)), key=signs.__getitem__):
        name, copy = wanted[at], 1
        while name in given or (copy > 1 and name in reserved):
            copy += 1
            name = f"{wanted[at]}_{copy}"
        given[name] = at
    return sorted(given, key=given.__getitem__)[1:]
