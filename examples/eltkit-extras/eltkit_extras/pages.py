"""A target that keeps each table as an HTML page. FiledTarget sees to the cursor, the renaming and S3."""

import html
import tempfile
from pathlib import Path

from eltkit.project.names import TableName
from eltkit.project.profiles import Output
from eltkit.results import Comparison
from eltkit.targets.base import Delivery, Sent
from eltkit.targets.filed.target import Change, FiledTarget, State


class HtmlTarget(FiledTarget):
    def __init__(self, output: Output, root: Path) -> None:
        super().__init__(output, root, own_settings={})

    def key(self, table: TableName) -> str:
        return f"{self.stem(table)}.html"

    def present(self, table: TableName) -> set[str]:
        return self.store.keys(self.key(table))

    def prepare(self, delivery: Delivery, state: State, folder: Path) -> Change:
        key, page = self.key(delivery.table), folder / "page"
        count = _write(delivery, page)
        return Change(files={key: count}, prepared={key: page}, gone=set(), notes={}, sent=Sent(rows=count))

    def compare(self, delivery: Delivery, result: Comparison) -> None:
        with tempfile.TemporaryDirectory() as folder:
            count = _write(delivery, page := Path(folder, "page"))
            if self.store.read(self.key(delivery.table)) == page.read_bytes():
                result.target_rows = count
            else:
                result.status, result.message = "different", "the page is not what the engine's rows give."

    def script(self, delivery: Delivery) -> list[str]:
        return [f"-- The page {self.store.url(self.key(delivery.table))}"]


def _write(delivery: Delivery, page: Path) -> int:
    rows, count = delivery.everything.project("COLUMNS(*)::VARCHAR").order("ALL"), 0
    with page.open("w", encoding="utf-8") as out:
        out.write('<!doctype html><meta charset="utf-8"><table>\n')
        out.write(_row("th", [column.name for column in delivery.columns]))
        for batch in rows.to_arrow_reader(10_000):
            out.writelines(_row("td", list(row.values())) for row in batch.to_pylist())
            count += len(batch)
        out.write("</table>\n")
    return count


def _row(tag: str, cells: list[str | None]) -> str:
    return "<tr>" + "".join(f"<{tag}>{html.escape(cell or '')}</{tag}>" for cell in cells) + "</tr>\n"
