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


def recovers_whole(project, tables="t"):
    """With the same columns, in the same order and of the same types."""
    queries = [query for name in tables for query in (f"DESCRIBE {name}", f"FROM {name} ORDER BY ALL")]
    assert project.run().errors == []
    before = [project.rows(query) for query in queries]
    lose_engine(project)
    assert project.run().errors == []
    assert [project.rows(query) for query in queries] == before


@pytest.mark.parametrize("seed", [*range(12), 21])
def test_the_table_is_that_of_its_files_whatever_formats_they_had(project, seed):
    chance, mode, format, files, days = random.Random(seed), list(MODES)[seed % len(MODES)], Format(), {}, [15]
    if chance.random() < 0.3:
        project.write("hooks/t.intermediate.sql", "UPDATE {{ staged }} SET day = day")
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
            recovers_whole(project)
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
        when = f"v = '{'ab'[number - 1]}'"
        project.write("rules.csv", f"name,files,when,delimiter\nt,t_*,{when},{delimiter}\nrest,t_*,,{delimiter}\n")
        project.drop(f"t_{number}.csv", f"k,v\n{number},a\n{number},b\n".replace(",", delimiter))
        assert project.run().ok
    lose_engine(project)
    assert project.run().ok
    assert (rows(project), rows(project, "rest")) == ("1,a 2,b", "1,b 2,a")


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


@pytest.mark.parametrize("settings", [{}, KEYED])
@pytest.mark.parametrize("loads_between", [False, True])
def test_values_are_spelt_by_each_type_that_their_column_has_had(project, settings, loads_between):
    project.feed("k N integer\nv N integer\n", **settings)
    load(project, "1,5 2,6")
    project.feed("k N float\nv N decimal(21,2)\n", **settings)
    load(project, "1,7", first=2) if loads_between else project.run()
    project.feed("k N text\nv N text\n", **settings)
    load(project, "2.0,x", first=3)
    assert eltkit.unload("t_3.csv", project.root).ok
    assert "2.0,6.00" in rows(project)
    recovers_whole(project)
    assert eltkit.forget("k = '1.0'", project.root, select="t").ok
    recovers_whole(project)
    assert rows(project) == "2.0,6.00"


def test_a_column_that_was_widened_and_then_dropped_is_recovered(project):
    for number, (rule, value) in enumerate([("integer", "1"), ("text", "x")], 1):
        project.feed(f"v Y {rule}\nk N integer\n")
        load(project, f"{number},{value}", first=number)
    project.feed("K N integer\n")
    recovers_whole(project)


def test_a_hook_is_not_run_on_the_files_that_came_before_it(project):
    project.feed(DAY_FIRST, **KEYED)
    load(project, "1,03/04/2026")
    project.feed(MONTH_FIRST, **KEYED)
    project.write("hooks/t.intermediate.sql", "UPDATE {{ staged }} SET v = v + 1")
    load(project, "2,03/04/2026", "1,01/01/2026", first=2)
    assert eltkit.unload("t_3.csv", project.root).ok
    recovers_whole(project)
    assert rows(project) == "1,2026-04-03 2,2026-03-05"


@pytest.mark.parametrize("settings", [{}, KEYED])
@pytest.mark.parametrize("days", [0, 1])
def test_a_recovery_is_refused_if_a_hook_that_changed_rows_has_been_removed(project, settings, days):
    project.feed(DAY_FIRST, **settings)
    hook = project.write("hooks/t.intermediate.sql", "UPDATE {{ staged }} SET v = v + " + str(days))
    load(project, "1,03/04/2026", "2,03/04/2026")
    hook.unlink()
    lose_engine(project)
    assert ["make other rows" in error for error in project.run().errors] == [True] * days
    assert eltkit.reload(project.root).ok
    recovers_whole(project)
    assert rows(project) == "1,2026-04-03 2,2026-04-03"


def test_a_feed_that_has_left_a_shared_table_keeps_its_own_rules(project):
    project.write("rules.csv", "name,table\na,t\nb,t\n")
    for name, rules in (("a", DAY_FIRST), ("b", MONTH_FIRST)):
        project.write(f"controlfiles/{name}.ctl", rules)
        project.drop(f"{name}_1.csv", "k,v\n1,03/04/2026\n")
    assert project.run().ok
    project.write("rules.csv", "name,table\nb,t\n")
    recovers_whole(project)
    assert rows(project) == "1,2026-03-04 1,2026-04-03"


@pytest.mark.parametrize("settings", [{"mode": "scd2", "check_cols": "v;new"}, {"updated_at": "new"}])
def test_a_mode_may_name_a_field_that_old_files_lack(project, settings):
    project.feed(DAY_FIRST, **KEYED | {"mode": settings.get("mode", "upsert")})
    load(project, "1,03/04/2026")
    project.feed(MONTH_FIRST + "new Y date\n", **KEYED | settings)
    project.load("t_2.csv", "k,v,new\n1,01/01/2026,2026-01-01\n")
    assert eltkit.unload("t_2.csv", project.root).ok
    recovers_whole(project)
    assert rows(project) == "1,2026-04-03"


def test_forget_goes_by_the_stored_values_and_reaches_old_rejects(project):
    project.feed(DAY_FIRST, max_errors=1)
    load(project, "1,03/04/1990 2,04/03/1990 1,secret")
    project.feed(MONTH_FIRST + "new Y text\n", max_errors=1)
    assert eltkit.forget("v = '1990-04-03' OR k = 1", project.root, select="t").ok
    assert "secret" not in (project.root / "data/fail/t_1.rejects.csv").read_text()
    assert (project.root / "data/archive/t_1.csv").read_text() == "k,v\n2,04/03/1990\n"


def test_forget_waits_for_a_reload_if_old_files_have_a_field_that_was_not_read(project):
    project.feed("k N integer\n", unknown_columns="ignore")
    load(project, "1,al 2,bo")
    project.feed("k N integer\nv Y text\n")
    assert project.run().ok
    assert "loaded without v" in project.cli("forget", "--select", "t", "--where", "v = 'al'", "--yes").stderr
    assert eltkit.reload(project.root).ok
    assert eltkit.forget("v = 'al'", project.root, select="t").ok
    assert rows(project) == "2,bo"


@pytest.mark.parametrize("settings", [{}, KEYED])
@pytest.mark.parametrize(
    ("day", "status"), [("03/04/2026", "failed"), ("04/04/2026", "loaded"), ("04/25/2026", "loaded")]
)
def test_a_mended_row_is_not_read_otherwise_than_its_file(project, settings, day, status):
    project.feed(DAY_FIRST, max_errors=1, **settings)
    load(project, f"1,03/04/2026 x,{day}")
    project.feed(MONTH_FIRST, max_errors=1, **settings)
    project.write("data/fail/t_1.rejects.csv", f"k,v\n2,{day}\n")
    (result,) = eltkit.retry("t_1.rejects.csv", project.root).files
    assert result.status == status
    if status == "failed":
        assert "read v as 2026-03-04" in result.errors[0].message and result.errors[0].line == 2
        assert eltkit.retry("t_1.rejects.csv", project.root, force=True).ok
    assert project.column("SELECT k FROM t ORDER BY k") == [1, 2]


def test_each_read_setting_comes_back_from_the_ledger_as_it_was(project):
    project.feed(
        "k N integer\nv Y text\n", delimiter="247", quote="none", null="-;?", skip=0, footer="qr/^\\d$/", trim="N"
    )
    project.load("t_1.csv", b'1\xa7"a \n2\xa7?\n2\n')
    project.feed("k N integer\nv Y text\n")
    recovers_whole(project)
    assert project.rows("SELECT k, v FROM t") == [(1, '"a '), (2, None)]


@pytest.mark.parametrize("settings", [{}, KEYED])
@pytest.mark.parametrize("hook", ["intermediate.sql", "pre.sh"])
def test_forget_finds_the_records_of_files_from_before_and_after_a_hook(project, settings, hook):
    project.feed("k N integer\nv N text\n", **settings)
    load(project, "1,A 2,a")
    text = "UPDATE {{ staged }} SET v = upper(v)" if hook.endswith("sql") else 'sed -i s/a/A/ "$ELTKIT_FILE"'
    project.write(f"hooks/t.{hook}", text)
    load(project, "3,a 4,B", first=2)
    assert eltkit.forget("v = 'A'", project.root, select="t").ok
    recovers_whole(project)
    assert rows(project) == "2,a 4,B"
