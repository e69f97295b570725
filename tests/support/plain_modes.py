"""Each mode in plain Python, one file at a time, as the docs describe it. A row is (k, a, b, day)."""

from itertools import groupby


def newest(rows):
    return list({row[0]: row for row in sorted(rows, key=lambda row: row[3])}.values())


class Plain:
    def __init__(self, mode, unique_key=None, updated_at=None, hard_deletes=None, check_cols=None):
        self.mode, self.keyed, self.dated = mode, bool(unique_key), bool(updated_at)
        self.deletes = mode == "replace" or bool(hard_deletes)
        self.tracked = (lambda row: row[1]) if check_cols else (lambda row: row[1:3] if self.dated else row[1:])
        self.stored = []  # (row, file_id)
        self.closed = []  # (row, file_id), oldest first
        self.observed = {}
        self.last_id = 0

    def load(self, rows):
        """Returns the rows inserted, updated, deleted and unchanged. None where the mode has its own way to count."""
        self.last_id += 1
        if not self.keyed:
            deleted = len(self.stored) if self.deletes else 0
            self.stored = self.stored[deleted:] + [(row, self.last_id) for row in rows]
            return len(rows), 0, deleted, 0
        if self.mode == "scd2" and self.dated:
            self.observed |= {(row[0], row[3]): row for row in rows}
            return None
        current = {entry[0][0]: entry for entry in self.stored}
        inserted = updated = 0
        for row in newest(rows):
            old = current.get(row[0])
            if old and (old[0] == row or self.mode == "insert_new" or (self.dated and row[3] < old[0][3])):
                continue
            inserted, updated = inserted + (not old), updated + bool(old)
            if old and self.mode == "scd2" and self.tracked(old[0]) != self.tracked(row):
                self.closed.append(old)
            current[row[0]] = row, self.last_id
        gone = [current.pop(key) for key in list(current) if self.deletes and key not in {row[0] for row in rows}]
        self.closed += gone * (self.mode == "scd2")
        self.stored = list(current.values())
        return inserted, updated, len(gone), len(set(rows)) - inserted - updated

    def table(self):
        return [(*row, file_id) for row, file_id in self.stored]

    def history(self):
        """Each key's versions in order, with whether each is current."""
        versions = [(*row, id, False) for row, id in self.closed] + [(*row, id, True) for row, id in self.stored]
        return sorted(versions, key=lambda version: version[0])

    def dated_history(self):
        """(k, a, b, valid_from, valid_to) for each version, in order."""
        versions = []
        for key, rows in groupby((row for _, row in sorted(self.observed.items())), key=lambda row: row[0]):
            runs = [list(run) for _, run in groupby(rows, key=self.tracked)]
            ends = [run[0][3] for run in runs[1:]] + [None]
            versions += [(key, *run[-1][1:3], run[0][3], end) for run, end in zip(runs, ends, strict=True)]
        return versions
