"""Reading a ledger: checking its lines, and adding up its entries to what they say of each table."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace

from eltkit.engine.fetched import Fetched
from eltkit.engine.ledger import FORMAT, Entry, Head, follows
from eltkit.engine.migrations import newer_format
from eltkit.engine.receipts import Failure, Receipt
from eltkit.engine.state import LoadState
from eltkit.errors import MachineError
from eltkit.project.names import TableName

_OF_RECEIPT = {own.name for own in fields(Receipt)}


def checked_lines(content: bytes, shown: str, advice: str) -> list[str]:
    """Raises MachineError unless every line is as it was written."""
    *lines, rest = content.decode(errors="replace").split("\n")
    head = Head()
    for line in [*lines, *filter(None, [rest])]:
        if not follows(line, head) or head.number == len(lines):
            cause = f"the ledger {shown} is damaged at line {head.number + 1}, so nothing was changed."
            raise MachineError(cause, advice=advice)
        head = head.after(line)
    if lines and (found := json.loads(lines[0])["format"]) > FORMAT:
        raise newer_format(f"the ledger {shown}", found, FORMAT)
    return lines


@dataclass
class TableRecord:
    """What a ledger says of one table. Its receipts are by serial, and `state` has what the ledger knows of that."""

    receipts: dict[int, Receipt] = field(default_factory=dict)
    failures: dict[str, Failure] = field(default_factory=dict)
    state: LoadState = field(default_factory=LoadState)


@dataclass
class Summary:
    """All that a ledger's entries come to, for an engine whose own schema is `schema`."""

    schema: str
    tables: dict[str, TableRecord] = field(default_factory=lambda: defaultdict(TableRecord))
    # The remote files that have had their verdicts, by inbox and name.
    downloads: dict[str, dict[str, Fetched]] = field(default_factory=lambda: defaultdict(dict))
    last_id: int = 0
    last_place: int = 0

    @classmethod
    def of(cls, lines: Iterable[str], schema: str) -> "Summary":
        summary = cls(schema)
        for number, entry in enumerate(map(json.loads, lines), 1):
            if "table" in entry:
                summary._add(number, entry, summary.tables[summary.table_of(entry).id])
        return summary

    def table_of(self, entry: Entry) -> TableName:
        return TableName(entry.get("schema", self.schema), entry["table"])

    def mentioned_in(self, lines: Sequence[str]) -> dict[str, TableName]:
        tables = (self.table_of(entry) for entry in map(json.loads, lines) if "table" in entry)
        return {table.id: table for table in tables}

    def _add(self, number: int, entry: Entry, record: TableRecord) -> None:
        values = {name: value for name, value in entry.items() if name in _OF_RECEIPT}
        self.last_id = max(self.last_id, entry.get("file_id", 0))
        self.last_place = max(self.last_place, entry.get("place", 0), entry.get("turn", 0))
        match entry["event"]:
            case "load":
                record.receipts[entry["serial"]] = replace(Receipt(**values), archived=True)
            case "replace" | "unload" | "restore" | "erase" | "reshape":
                record.receipts[entry["serial"]] = replace(record.receipts[entry["serial"]], **values)
            case "hold" if "place" in entry:
                record.failures[entry["name"]] = Failure(entry["place"], entry["open"])
            case "hold":
                record.failures.pop(entry["name"], None)
            case "edit":
                record.state.edited_by = entry["by"]
            case "replay":
                state = record.state
                state.replay, state.replayed_to, state.ids_file = entry["id"], entry["to"], entry["ids"]
            case "mode":
                record.state.periods = entry["periods"]
            case "rules":
                record.state.rule_versions = [*record.state.rule_versions[: entry["kept"]], *entry["versions"]]
            case "download":
                verdict = entry.get("hint", ""), entry.get("state", "accepted")
                file = Fetched(entry["name"], entry["local"], entry["version"], entry["size"], *verdict)
                self.downloads[entry["inbox"]][file.name] = file
            case "begin":
                vars(record).update(vars(TableRecord(state=LoadState(begun=number))))
            case "restate":
                vars(record).update(vars(TableRecord()))
