"""SQL is edited and classified by its tokens, never by what its strings and comments hold."""

import pytest

from eltkit.sql.analysis.tokens import changes_catalog, may_write, without_catalog, without_semicolon


@pytest.mark.parametrize(
    ("sql", "bare"),
    [
        ("select 'é';\n", "select 'é'"),
        ("select 1; -- it's done", "select 1"),
        ("select 1; /* a /* nested */ comment */", "select 1"),
        ("select 1;\u00a0", "select 1"),
        ("select $$; -- $$", "select $$; -- $$"),
        ("select 1; select 2;", "select 1; select 2"),
        ("select q'[it's]' from dual;", "select q'[it's]' from dual"),
    ],
)
def test_only_the_closing_semicolon_is_removed(sql, bare):
    assert without_semicolon(sql) == bare


@pytest.mark.parametrize("catalog", ["warehouse", "my-data", "données"])
@pytest.mark.parametrize(
    ("sql", "short"),
    [
        ('select \'é\' from @.main.a join "@"."s"."b" using (k)', 'select \'é\' from main.a join "s"."b" using (k)'),
        ("/* it's */ from @.main.a where v = 'x'", "/* it's */ from main.a where v = 'x'"),
        ("select $$ from @.main.a $$", "select $$ from @.main.a $$"),
        ("select @.a.k from @.a", "select @.a.k from @.a"),
    ],
)
def test_a_catalog_is_removed_only_before_a_schema_and_table(catalog, sql, short):
    assert without_catalog(sql.replace("@", catalog), catalog) == short.replace("@", catalog)


@pytest.mark.parametrize(
    ("statement", "writes", "defines"),
    [
        ("select 'drop table t', \"update\" -- delete", False, False),
        ("/* a /* nested */ comment */ Drop Table t", True, True),
        ("create view v as select 1", False, True),
        ("copy t from 'table.csv'", True, False),
        ("", False, False),
    ],
)
def test_a_statement_is_classified_by_its_own_words(statement, writes, defines):
    assert (may_write(statement), changes_catalog(statement)) == (writes, defines)
