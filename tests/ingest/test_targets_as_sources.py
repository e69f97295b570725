"""Each kind of database as a feed's source."""

from decimal import Decimal


def test_a_table_is_pulled_by_its_cursor_with_exact_types(project, database):
    source, schema = f"{database.output['type']}://out", database.output.get("schema")
    project.write("rules.csv", f"name,targets,inbox,query,cursor\nt,out,,,\nback,,{source},back.sql,changed\n")
    project.write("back.sql", f"select * from {f'{schema}.' if schema else ''}{database.name('t')}")
    project.write("controlfiles/t.ctl", "price N decimal(20,4)\nchanged N timestamp")
    rows = [
        "1234567890123456.7891,2026-01-01 10:00:00.000001",
        "0.1,2026-01-01 10:00:00.000001",
        "2,2026-01-02 00:00:00",
    ]
    for number, row in enumerate(rows):
        project.drop(f"t_{number}.csv", f"price,changed\n{row}\n")
        assert [table.message for table in project.run(select="t").published] == [None]
        report = project.run(select="back")
        assert (report.errors, [file.rows for file in report.files]) == ([], [1])
    # SQLite keeps decimals as text.
    assert [*map(Decimal, project.column("SELECT price FROM back"))] == [Decimal(row.partition(",")[0]) for row in rows]
    assert project.rows("SELECT changed::TIMESTAMP FROM back") == project.rows("SELECT changed FROM t")
