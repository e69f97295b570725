"""A supplier changes its format, and the old files are still replayed by the rules that first read them."""

import random
from dataclasses import dataclass, replace
from datetime import date

import pytest

import eltkit
from tests.load.test_rule_changes import DAY_FIRST, KEYED, MONTH_FIRST, load, lose_engine, refused, rows

MODES = {
    "append": {},
    "upsert": KEYED,
    "insert_new": KEYED | {"mode": "insert_new"},
    "scd2": KEYED | {"mode": "scd2"},
    "replace": {"mode": "replace"},
    "keyed replace": KEYED | {"mode": "replace"},
}


@dataclass(frozen=True)
class Format:
    """How the supplier writes its files for a time. `extra` is a column that comes and goes."""

    days: str = "%d/%m/%Y"
    shape: str = "|"
    extra: str | None = None
    key_type: str = "integer"

    def edited(self, chance):
        return replace(
            self,
            days=chance.choice(["%d/%m/%Y", "%m/%d/%Y", "%Y%m%d"]),
            shape=chance.choice(["|", "~", "fixed"]),
            extra=chance.choice([None, "a", "b"]),
            key_type=chance.choice([self.key_type, self.key_type, "text"]),
        )

    def declare(self, project, mode):
        fields = {"k": f"N {self.key_type}", "day": f"N date({self.days})"}
        fields |= {self.extra: "Y integer"} if self.extra else {}
        if self.shape == "fixed":
            places = (f";position({12 * at + 1},{12 * at + 12})" for at in range(3))
            fields = {name: rules + next(places) for name, rules in fields.items()}
        layout = {"format": "fixed"} if self.shape == "fixed" else {"delimiter": self.shape}
        project.feed("".join(f"{name} {rules}\n" for name, rules in fields.items()), **layout, **MODES[mode])

    def text(self, records):
        cells = [[f"{own:{self.days}}" if name == "day" else str(own) for name, own in row.items()] for row in records]
        if self.shape == "fixed":
            return "".join("".join(cell.rjust(12) for cell in line) + "\n" for line in cells)
        return "".join(self.shape.join(line) + "\n" for line in [list(records[0]), *cells])


def expected(mode, files):
    records = [record for _, own in sorted(files.items()) for record in own]
    if mode.endswith("replace"):
        records = files[max(files)] if files else []
    elif mode != "append":
        by_key = {}
        for record in records:
            known = by_key.get(record["k"], {})
            by_key[record["k"]] = (known or record) if mode == "insert_new" else known | record
        records = by_key.values()
    return sorted(f"{own['k']} {own['day']} {own.get('a', '')} {own.get('b', '')}" for own in records)


def stored(project, mode):
    current = "WHERE is_current" if mode == "scd2" else ""
    table = f"(FROM t {current} UNION ALL BY NAME (SELECT 1 AS a, 1 AS b LIMIT 0))"
    return sorted(project.column(f"SELECT concat(k, ' ', day, ' ', a, ' ', b) FROM {table}"))


@pytest.mark.parametrize("seed", range(12))
def test_the_table_is_that_of_its_files_whatever_formats_they_had(project, seed):
    chance, mode, format, files, days = random.Random(seed), list(MODES)[seed % len(MODES)], Format(), {}, [15]
    format.declare(project, mode)
    events = chance.choices(["edit", "file", "late", "unload", "lose"], [4, 4, 2, 2, 1], k=12)
    for event in ["file", *events, "lose"]:
        if event == "edit":
            (format := format.edited(chance)).declare(project, mode)
        elif event in ("file", "late"):
            days.append(day := max(days) + 1 if event == "file" else min(days) - 1)
            files[day] = [
                {"k": k, "day": date(2026, chance.randint(1, 3), 4)} | ({format.extra: day} if format.extra else {})
                for k in [*chance.sample(range(1, 5), 2), day + 10]
            ]
            assert project.load(f"t_202601{day:02}.txt", format.text(files[day])).status == "loaded"
        elif event == "unload" and len(files) > 1:
            del files[day := chance.choice(sorted(files))]
            assert eltkit.unload(f"t_202601{day:02}.txt", project.root).errors == []
        elif event == "lose":
            lose_engine(project)
            assert project.run().errors == []
        assert stored(project, mode) == expected(mode, files), event


def test_a_recovery_sends_the_target_no_value_that_an_edit_would_change(project, pg):
    project.feed(DAY_FIRST, **KEYED)
    load(project, "1,03/04/2026")
    project.feed(MONTH_FIRST, **KEYED)
    load(project, "2,03/04/2026", first=2)
    assert project.run(target="pg").ok
    lose_engine(project)
    assert "eltkit reload --select t" in " ".join(project.run(target="pg").notes)
    assert pg("SELECT v FROM t ORDER BY k") == [(date(2026, 4, 3),), (date(2026, 3, 4),)]
    assert eltkit.reload(project.root).ok
    lose_engine(project)
    assert "eltkit reload" not in " ".join(project.run().notes)
    assert rows(project) == "1,2026-03-04 2,2026-03-04"


@pytest.mark.parametrize("settings", [{}, KEYED, KEYED | {"mode": "scd2"}])
def test_forget_erases_from_files_of_an_earlier_format(project, settings):
    project.feed(DAY_FIRST, **settings)
    load(project, "1,25/04/1990 2,04/03/1990")
    project.feed("k N integer\nv N date\n", delimiter="|", **settings)
    project.load("t_2.csv", "k|v\n3|1990-04-25\n4|1991-01-01\n")
    assert project.cli("forget", "--select", "t", "--where", "v = '1990-04-25'", "--yes").returncode == 0
    assert (project.root / "data/archive/t_1.csv").read_text() == "k,v\n2,04/03/1990\n"
    lose_engine(project)
    assert project.run().ok
    assert rows(project) == "2,1990-03-04 4,1991-01-01"


def test_records_delete_their_keys_by_the_condition_of_their_day(project):
    for number, (condition, records) in enumerate(
        [("", "1,D 2,a 3,a"), ("v = 'D'", "2,D 4,X"), ("v = 'X'", "3,X 5,D"), ("", "6,X"), ("", "1,bad 2,bad")], 1
    ):
        project.feed("k N integer\nv Y text\n", deleted_when=condition, **KEYED)
        load(project, records, first=number)
    assert eltkit.unload("t_5.csv", project.root).ok
    assert rows(project) == "1,D 4,X 5,D 6,X"
    lose_engine(project)
    assert project.run().ok
    assert rows(project) == "1,D 4,X 5,D 6,X"


def test_a_shared_file_is_divided_by_the_formats_of_its_day(project):
    for number, delimiter in enumerate("|~", 1):
        project.write("rules.csv", f"name,files,when,delimiter\nt,t_*,v = 'a',{delimiter}\nrest,t_*,,{delimiter}\n")
        project.drop(f"t_{number}.csv", f"k,v\n{number},a\n{number},b\n".replace(",", delimiter))
        assert project.run().ok
    lose_engine(project)
    assert project.run().ok
    assert (rows(project), rows(project, "rest")) == ("1,a 2,a", "1,b 2,b")


def test_a_renamed_feed_keeps_its_earlier_rules(project):
    project.feed(DAY_FIRST)
    load(project, "1,03/04/2026")
    project.feed(MONTH_FIRST, name="u", files="t_*", renamed_from="t")
    load(project, "2,03/04/2026", first=2)
    project.feed(name="u", files="t_*")
    lose_engine(project)
    assert project.run().ok
    assert rows(project, "u") == "1,2026-04-03 2,2026-03-04"


@pytest.mark.parametrize("settings", [{}, KEYED])
def test_a_recovery_is_refused_if_a_new_type_would_change_a_value(project, settings):
    project.feed("k N integer\nv N text\n", **settings)
    load(project, "1,007")
    project.feed("k N integer\nv N integer\n", **settings)
    lose_engine(project)
    refused(project.run(), "it held '007'")
    assert eltkit.reload(project.root).ok
    assert rows(project) == "1,7"


def test_a_recovery_is_refused_if_the_hash_key_has_changed(project, monkeypatch):
    project.feed("k N integer\nv N text;hash(PEPPER)\n")
    monkeypatch.setenv("PEPPER", first := "the first key, which is long enough")
    load(project, "1,al")
    before = rows(project)
    lose_engine(project)
    monkeypatch.setenv("PEPPER", "the second key, which is long enough")
    refused(project.run(), "hashed with another key")
    monkeypatch.setenv("PEPPER", first)
    assert project.run().ok
    assert rows(project) == before


def test_a_rule_that_came_later_is_not_taken_to_hold_for_recovered_rows(project):
    project.feed("k N integer\nv N text\n")
    load(project, "1,long")
    project.feed("k N integer\nv N varchar(2)\n")
    lose_engine(project)
    assert project.run().ok
    assert rows(project) == "1,long"
    assert "varchar(2)" in (done := project.cli("validate")).stdout + done.stderr
