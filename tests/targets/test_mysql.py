"""MySQL's silent ways, and its faults, on a real MariaDB."""

import re
import socket
from datetime import UTC, datetime
from decimal import Decimal

import pytest
import trustme

import eltkit
from tests.support import alchemy, mariadb
from tests.support.postgres import free_port
from tests.support.proxy import proxy_to

UPSERT = {"mode": "upsert", "unique_key": "k"}


@pytest.fixture(params=["mysql", "sqlalchemy"])
def connect(request, project, my):
    """Makes the target `my` again, with other settings."""

    def connect(**settings):
        output = my.output(retries=0) | settings
        project.output("my", output if request.param == "mysql" else alchemy.output(output))

    connect()
    return connect


@pytest.fixture
def server_setting(my):
    names = []

    def set_global(name, value):
        names.append(name)
        my(f"SET GLOBAL {name} = {value}")

    yield set_global
    for name in names:
        my(f"SET GLOBAL {name} = DEFAULT")


def send(project, name, content):
    project.drop(name, content)
    return problem(project)


def problem(project):
    report = project.run(target="my")
    message = " ".join([*report.errors, *(table.message or "" for table in report.published)]).strip()
    assert report.ok == (not message), message
    return message


def equal(project):
    return {result.status for result in eltkit.verify(project.root, target="my").verified} == {"equal"}


def keyed(project, *pairs):
    rows = ", ".join(f"('{key}', {value})" for key, value in pairs)
    project.model("t", f"select * from (values {rows}) v(k, v)", materialized="table", unique_key="k")
    return problem(project)


@pytest.mark.parametrize("own", [None, "k varchar(9), v int"], ids=["eltkit's", "a DBA's"])
def test_keys_that_the_default_collation_blurs_stay_apart(project, my, connect, own):
    if own:
        my(f"CREATE TABLE t ({own})")
    assert keyed(project, ("a", 1), ("A", 2), ("a ", 3), ("á", 4)) == ""
    assert keyed(project, ("a", 1), ("A", 9), ("á", 4), ("A ", 5)) == ""
    assert sorted(my("SELECT k, v FROM t")) == [("A", 9), ("A ", 5), ("a", 1), ("á", 4)]


def test_a_dbas_unique_key_that_blurs_them_refuses_the_table(project, my, connect):
    my("CREATE TABLE t (k varchar(9) PRIMARY KEY, v int)")
    assert "Duplicate entry" in keyed(project, ("a", 1), ("A", 2))
    assert my("SELECT * FROM t") == []


def test_a_key_may_grow_past_what_an_index_holds(project, my, connect):
    long = "x" * 2000
    assert keyed(project, ("a", 1)) == ""
    assert keyed(project, (f"{long}a", 1), (f"{long}b", 2)) == ""
    assert keyed(project, (f"{long}a", 1), (f"{long}b", 3)) == ""
    assert my("SELECT RIGHT(k, 1), v FROM t ORDER BY v") == [("a", 1), ("b", 3)]


BENT = {
    "a NULL for NOT NULL": ("int NOT NULL", "null::int"),
    "a NULL for a counter": ("int AUTO_INCREMENT PRIMARY KEY", "null::int"),
    "a NULL for a timestamp": ("timestamp NOT NULL", "null::timestamp"),
    "a broken check": ("int CHECK (v > 5)", "1"),
    "a letter that latin1 lacks": ("varchar(9) CHARACTER SET latin1", "'漢'"),
    "an emoji in utf8mb3": ("text CHARACTER SET utf8mb3", "'😀'"),
    "a label in another case": ("enum('a', 'b')", "'A'"),
    "a label's position": ("enum('a', 'b')", "'2'"),
    "more decimals": ("decimal(5,1)", "1.25"),
    "a fraction of a second": ("datetime", "timestamp '2026-01-01 00:00:00.5'"),
    "a time past 2038": ("timestamp NULL", "timestamp '2040-01-01'"),
    "a negative number": ("int unsigned", "-1"),
    "infinity": ("double", "'inf'::double"),
    "a generated column": ("int AS (7) STORED", "1"),
}


@pytest.mark.parametrize("case", BENT)
def test_what_a_lax_server_would_bend_refuses_the_table(project, my, connect, server_setting, case):
    column, value = BENT[case]
    my(f"CREATE TABLE t (v {column})")
    server_setting("sql_mode", "''")
    project.model("t", f"select {value} as v", materialized="table")
    assert problem(project)
    assert my("SELECT * FROM t") == []


@pytest.mark.parametrize(
    ("name", "value"),
    [("local_infile", 0), ("sql_mode", "'NO_BACKSLASH_ESCAPES,ANSI,EMPTY_STRING_IS_NULL'"), ("sql_select_limit", 1)],
)
def test_the_servers_settings_change_no_value(project, my, connect, server_setting, name, value):
    server_setting(name, value)
    rows = r"(1, 'a\b%s', '\xE2\x5C\x09'::blob), (2, '', ''::blob), (3, null, null)"
    project.model("t", f'select * from (values {rows}) v(k, "50%", b)', materialized="table", unique_key="k")
    assert problem(project) == ""
    assert my("SELECT * FROM t ORDER BY k LIMIT 9") == [(1, r"a\b%s", b"\xe2\\\t"), (2, "", b""), (3, None, None)]
    assert equal(project)


def test_the_schema_is_the_database_that_the_tables_go_to(project, my, connect):
    connect(schema=f"{my.name}_other")
    assert keyed(project, ("a", 1)) == ""
    assert (my("SHOW TABLES"), my(f"SELECT v FROM {my.name}_other.t")) == ([], [(1,)])


def test_a_table_that_cant_roll_back_is_refused_with_the_remedy(project, my, connect):
    my("CREATE TABLE t (k int, v int) ENGINE = MyISAM")
    my(re.search("ALTER TABLE.*;", keyed(project, ("1", 1)))[0])
    assert problem(project) == ""


def test_a_new_column_commits_no_row_of_a_publish_that_fails(project, my, connect):
    project.feed(**UPSERT)
    assert send(project, "t_1.csv", "k,v\n1,a\n") == ""
    project.write("hooks/my/t.post.sql", "TRUNCATE t")
    assert "would end the publish's transaction" in send(project, "t_2.csv", "k,v,w\n1,b,c\n")
    assert my("SELECT k, v, w FROM t") == [("1", "a", None)]


def test_a_longer_column_keeps_what_a_dba_gave_it(project, my, connect):
    assert keyed(project, ("a", 1)) == ""
    my("ALTER TABLE t MODIFY k varchar(64) COLLATE utf8mb4_nopad_bin NOT NULL COMMENT 'the key'")
    assert keyed(project, ("a" * 99, 1)) == ""
    assert re.search(r"varchar\(128\).* NOT NULL COMMENT 'the key'", my("SHOW CREATE TABLE t")[0][1])


def test_a_server_that_is_down_silent_or_refuses_is_named_and_nothing_is_lost(project, my, connect):
    project.feed()
    connect(port=free_port())
    assert re.search("can't connect.*refused", send(project, "t_1.csv", "k\n1\n"))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        connect(port=silent.getsockname()[1], connect_timeout=1)
        assert "no answer in 1 s" in problem(project)
    connect(password="not-to-be-shown")
    assert "Access denied" in (message := problem(project))
    assert "not-to-be-shown" not in message
    connect()
    assert (problem(project), my("SELECT k FROM t")) == ("", [("1",)])


def test_a_lock_and_a_slow_hook_are_not_waited_for_without_limit(project, my, connect):
    connect(lock_timeout=1)
    assert keyed(project, ("a", 1)) == ""
    with my.connect() as other:
        other.begin()
        other.cursor().execute("SELECT * FROM t FOR UPDATE")
        assert "raise lock_timeout" in keyed(project, ("a", 2))
    project.write("hooks/my/t.post.sql", "-- timeout: 1s\nSELECT SLEEP(600)")
    assert "timeout of 1 s" in problem(project)
    assert my("SELECT v FROM t") == [(1,)]


@pytest.mark.parametrize(("marker", "deliver"), [(b"second", False), (b"SET format_version", True), (b"COMMIT", True)])
def test_a_cut_connection_is_retried_and_doubles_no_row(project, my, connect, marker, deliver):
    project.feed()
    assert send(project, "t_1.csv", "k\nfirst\n") == ""
    with proxy_to(my.port) as proxy:
        connect(port=proxy.port, retries=3)
        proxy.cut(marker, deliver=deliver, times=2 if marker == b"COMMIT" else 1)
        assert send(project, "t_2.csv", "k\nsecond\n") == ""
    assert proxy.cuts
    assert sorted(my("SELECT k FROM t")) == [("first",), ("second",)]


def test_tls_that_is_asked_for_is_never_done_without(project, my):
    project.output("my", my.output(ssl_mode="required"))
    assert "SSL" in keyed(project, ("a", 1))
    assert my("SHOW TABLES") == []


@pytest.mark.external
def test_a_certificate_is_checked_against_the_authority_and_the_host(project, tmp_path):
    authority, certificate = trustme.CA(), tmp_path / "server.pem"
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(certificate)
    project.write("ca.pem", authority.cert_pem.bytes())
    project.write("other.pem", trustme.CA().cert_pem.bytes())
    with mariadb.running_mariadb(ssl_cert=certificate, ssl_key=certificate) as server:
        database = mariadb.Database(server.port)
        database("SET GLOBAL require_secure_transport = ON")

        def outcome(**settings):
            project.output("my", database.output(retries=0, **settings))
            return keyed(project, ("a", 1))

        assert "certificate verify failed" in outcome(ssl_ca="ca.pem")
        assert "certificate verify failed" in outcome(ssl_ca="other.pem", ssl_mode="verify_ca")
        assert [outcome(ssl_ca="ca.pem", ssl_mode="verify_ca"), outcome()] == ["", ""]


def test_a_hook_cant_have_the_server_ask_for_a_file(project, my):
    path = project.write("private.txt", "b\t2\n")
    project.write("hooks/my/t.post.sql", f"LOAD DATA LOCAL INFILE '{path}' INTO TABLE t")
    assert "may not read a file" in keyed(project, ("a", 1))
    assert my("SELECT * FROM t") == []


SOURCE = {
    "big": ("bigint unsigned", "18446744073709551615", "18446744073709551615"),
    "price": ("decimal(20,4) unsigned", "1234567890123456.7891", Decimal("1234567890123456.7891")),
    "vast": ("decimal(65,0)", "9" * 65, "9" * 65),
    "single": ("float", "16777216", 16777216.0),
    "zero": ("date", "'0000-00-00'", "0000-00-00"),
    "lasting": ("time", "'-100:00:00'", "-100:00:00"),
    "stamp": ("timestamp(6)", "'2026-01-02 03:04:05.678901'", datetime(2026, 1, 2, 3, 4, 5, 678901, UTC)),
    "bits": ("bit(9)", "b'100000001'", 257),
    "bytes": ("varbinary(4)", "X'00FF'", b"\x00\xff"),
    "words": ("text CHARACTER SET latin1", "'é'", "é"),
}


def test_a_sources_odd_values_arrive_without_loss(project, my, connect):
    my(
        f"CREATE TABLE src ({', '.join(f'{name} {type}' for name, (type, *_) in SOURCE.items())})",
        f"INSERT INTO src VALUES ({', '.join(sql for _, sql, _ in SOURCE.values())})",
    )
    project.feed(inbox=f"{project.outputs['my']['type']}://my", query="src", mode="replace")
    assert project.run().errors == []
    assert project.rows(f"SELECT {', '.join(SOURCE)} FROM t") == [tuple(value for *_, value in SOURCE.values())]


def test_a_source_that_breaks_off_loads_nothing(project, my, connect):
    query = "select seq, if(seq < 50000, 1, (select 1 union select seq)) as v from seq_1_to_60000"
    project.feed(inbox=f"{project.outputs['my']['type']}://my", query=query)
    report = project.run()
    assert ("more than 1 row" in report.errors[0], report.files) == (True, [])


def test_a_source_may_be_named_by_its_url_alone(project, my):
    project.feed(inbox=f"mariadb://root@127.0.0.1:{my.port}/{my.name}", query="select 7 as n")
    assert project.run().ok
    assert project.column("SELECT n FROM t") == [7]


def test_a_row_that_refers_to_the_one_above_it_is_sent_after_that(project, my, connect):
    project.feed("k N integer\nparent Y integer\n", **UPSERT)
    project.load("t_1.csv", "k,parent\n5,\n", target="my")
    my("ALTER TABLE t ADD FOREIGN KEY (parent) REFERENCES t (k)")
    project.load("t_2.csv", "k,parent\n9,5\n2,9\n", target="my")
    assert sorted(my("SELECT k, parent FROM t")) == [(2, 9), (5, None), (9, 5)]
