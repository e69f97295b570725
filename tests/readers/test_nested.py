"""JSON, XML and YAML."""

import json
import socket

import pytest
import yaml

import eltkit

ORDERS = {
    "orders": [
        {"lines": [{"sku": "a", "tags": ["x", "y"], "price": {"net": 1}}, {"sku": "b", "tags": ["z"]}], "id": 7},
        {"id": 8, "lines": [{"sku": "c", "price": {"net": 3}}]},
    ],
    "day": "mon",
}
ORDERS_XML = """<r xmlns="urn:a"><orders>
<lines sku="a"><tags>x</tags><tags>y</tags><price><net>1</net></price></lines><lines sku="b"><tags>z</tags></lines>
<id>7</id></orders><orders><id>8</id><lines sku="c"><price><net>3</net></price></lines></orders><day>mon</day></r>"""
FILES = {"t.json": json.dumps(ORDERS), "t.yml": yaml.safe_dump(ORDERS, sort_keys=False), "t.xml": ORDERS_XML}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    ("path", "values"),
    [
        ("sku", ["a", "b", "c"]),
        ("Price/NET", ["1", None, "3"]),
        ("tags/0", ["x", "z", None]),
        ("tags/-1", ["y", "z", None]),
        ("tags/1", ["y", None, None]),
        ("tags/*", ['["x","y"]', '["z"]', None]),
        ("count(tags)", ["2", "1", "0"]),
        ("count(//net)", ["1", "0", "1"]),
        ("//net", ["1", None, "3"]),
        ("//sku/*", ['["a"]', '["b"]', '["c"]']),
        ("../id", ["7", "7", "8"]),
        ("/orders/id", ["7", "7", "8"]),
        ("/day", ["mon"] * 3),
        ("../../day", ["mon"] * 3),
        ("sku=b/tags/0", [None, "z", None]),
    ],
)
def test_one_path_means_the_same_in_every_format(read, name, path, values):
    found = read(name, FILES[name], f"sku N text\nv Y text;path({path})", records="orders/lines")
    assert (found.errors, [row[1] for row in found.rows]) == ([], values)


@pytest.mark.parametrize("name", FILES)
def test_a_wrong_records_path_is_no_empty_file(read, name):
    assert 'no "line"' in read(name, FILES[name], records="orders/line").problem


@pytest.mark.parametrize(("name", "text"), [("t.json", '{"r": []}'), ("t.yml", "r: []"), ("t.xml", "<a/>")])
def test_a_file_may_have_no_records(read, name, text):
    found = read(name, text, "x N text", records="r")
    assert (found.errors, found.rows) == ([], [])


@pytest.mark.parametrize("name", FILES)
def test_records_set_aside_keep_what_is_above_them(project, name):
    rules = "sku N {}\nid N integer;path(../id)\nday N text;path(/day)\n"
    project.feed(rules.format("in(a)"), records="orders/lines", max_errors=2)
    assert project.load(name, FILES[name]).rejected == 2
    project.write("controlfiles/t.ctl", rules.format("text"))
    assert eltkit.retry(project_dir=project.root).ok
    assert project.rows("SELECT sku, id, day FROM t ORDER BY 1") == [("a", 7, "mon"), ("b", 7, "mon"), ("c", 8, "mon")]


@pytest.mark.parametrize("name", FILES)
def test_feeds_can_take_different_parts_of_one_file(project, name):
    project.write("rules.csv", "name,files,records\norders,t.*,orders\nlines,t.*,orders/lines\n")
    project.drop(name, FILES[name])
    assert project.run().ok
    assert project.rows("SELECT (SELECT list(id) FROM orders), list(sku) FROM lines") == [(["7", "8"], ["a", "b", "c"])]


def test_when_expresses_equals_contains_lacks_absent_and_count(project):
    project.write(
        "rules.csv",
        """name;files;when
equals;m*;\"\"\"@kind\"\" = 'bond'"
contains;m*;contains("deal/product", 'swap') and occurs('deal/leg') = 2
lacks;m*;not contains("deal/product", 'swap')
absent;m*;occurs('//product') = 0 and kind is null
""",
    )
    project.drop(
        "m.xml",
        """<all><m kind="bond"><id>1</id></m><m><id>2</id><deal><product>fx swap</product><leg/><leg/></deal></m>
        <m><id>3</id><deal><product>future</product></deal></m><m><id>4</id></m></all>""",
    )
    assert project.run().ok
    taken = project.rows("SELECT equals.id, contains.id, lacks.id, absent.id FROM equals, contains, lacks, absent")
    assert taken == [("1", "2", "3", "4")]


def test_json_numbers_keep_their_spelling_and_nested_values_stay_json(read):
    found = read("t.json", '[{"a": 1.50, "b": [12345678901234567890, {"c": null}], "d": true}, {"e": 1E3}]')
    assert found.rows == [("1.50", '[12345678901234567890,{"c":null}]', "true", None), (None, None, None, "1E3")]


def test_a_json_number_is_taken_as_such_whatever_form_text_needs(project):
    project.feed("x N decimal(9,2)\n", decimal=",")
    project.load("t.json", '[{"x": 1.5}, {"x": "2,5"}, {"x": 2.5e-1}]')
    assert project.column("SELECT x FROM t") == [1.5, 2.5, 0.25]


def test_a_bad_json_line_spoils_no_other(read):
    found = read("t.jsonl", '{"a": 1}\n{"a": \n{"a": 3}\n\n{"a": NaN}\n{"a": 1, "a": 2}\n7\n{"a": "\\u0000"}\n{"a": 9}')
    assert (found.rows, found.lines) == ([("1",), ("3",), ("9",)], [1, 3, 9])
    assert [line for line, _ in found.places] == [2, 5, 6, 7, 8]


def test_objects_keyed_by_name_are_records_too(read):
    found = read("t.json", '{"ann": {"age": 1}, "bo": {"age": 2}}', records="*")
    assert (found.names, found.rows) == (["key", "age"], [("ann", "1"), ("bo", "2")])


def test_records_further_in_are_pointed_out(read):
    assert "set records in rules.csv, such as items" in read("t.json", '{"items": [{"a": 1}]}', "a Y text").problem


@pytest.mark.parametrize(
    ("name", "data", "line", "cause"),
    [
        ("t.json", b'[\n{"a": 1},\n{"a": 2}', 3, "cut short"),
        ("t.json", b'[\n{"a": 1},\n]', 3, "not valid JSON"),
        ("t.json", b'[{"a": "caf\xe9"}]', 1, "encoding"),
        ("t.json", '[{"a": 1}]'.encode("utf-16"), 1, "encoding"),
        ("t.json", b" ", None, "empty"),
        ("t.xml", b"<a>\n<b><c>1</c></b>", 2, "cut short"),
        ("t.xml", b"<a>\n<b><c>x & y</c></b></a>", 2, "&amp;"),
        ("t.xml", b"<a>\n<b><c>caf\xe9</c></b></a>", 2, "encoding"),
        ("t.xml", b"<a>\n<b>1</b></a>", 2, "Set records"),
        ("t.xml", b"", 1, "empty"),
        ("t.yml", b"- a: 1\n- a: [\n", 3, "not valid YAML"),
        ("t.yml", b"- a: caf\xe9 x\n", None, "encoding"),
        ("t.yml", b"- a: 1\n  a: 2\n", 1, "twice"),
        ("t.yml", b"- &x {a: *x}\n", 1, "alias"),
    ],
)
def test_a_fault_names_its_line_and_its_cause(read, name, data, line, cause):
    (error,) = read(name, data).errors
    assert error.line == line
    assert cause in error.message


def test_xml_names_may_carry_a_prefix_or_a_namespace(read):
    text = '<r xmlns:p="http://p/1" xmlns:q="urn:q"><p:i p:n="1"><p:v u="kg">2</p:v><q:v>3</q:v></p:i></r>'
    paths = ["@n", "@p:n", "p:v", "{urn:q}v", "{http://p/1}v/@u"]
    controlfile = "".join(f"c{at} N text;path({path})\n" for at, path in enumerate(paths))
    for records in ("r/i", "/r/p:i", "i", "//i"):
        assert read("t.xml", text, controlfile, records=records).rows == [("1", "1", "2", "3", "kg")]


def test_xml_loses_nothing_without_a_controlfile(read):
    found = read("t.xml", '<r><i n="1"><v u="kg">2</v><p>a <b>c</b></p><d><![CDATA[<&>]]></d></i></r>')
    assert found.rows == [("1", '{"@u":"kg","#text":"2"}', '{"#text":"a ","b":"c"}', "<&>")]


def test_xml_lines_are_exact_in_long_files(read):
    assert read("t.xml", "<r>" + "\n" * 70_000 + '<i\n a="1"\n/></r>').lines == [70_001]


@pytest.mark.parametrize("encoding", ["iso-8859-1", "windows-1252", "utf-16"])
def test_xml_is_read_in_the_encoding_that_it_declares(read, encoding):
    assert read("t.xml", f'<?xml version="1.0" encoding="{encoding}"?><r><i a="é"/></r>'.encode(encoding)).rows == [
        ("é",)
    ]


def test_xml_fetches_nothing(read, tmp_path):
    (tmp_path / "other.txt").write_text("outside")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/x"
        for address in (url, (tmp_path / "other.txt").as_uri()):
            found = read("t.xml", f'<!DOCTYPE r [<!ENTITY e SYSTEM "{address}">]><r><i><a>&e;</a></i></r>')
            assert (found.rows, "nothing is fetched" in found.problem) == ([], True)
        assert read("t.xml", f'<!DOCTYPE r SYSTEM "{url}" [<!ENTITY e "x">]><r><i><a>&e;</a></i></r>').rows == [("x",)]
        for record in ("<i><a>&e;</a></i>", '<i a="x&e;"/>'):
            assert "nothing is fetched" in read("t.xml", f'<!DOCTYPE r SYSTEM "{url}"><r>{record}</r>').problem
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_yaml_values_stay_as_written_and_merges_work(read):
    text = "base: &b {a: 010, b: NO}\nrows:\n- {<<: *b, b: 1_000, c: ~}\n- {a: 2026-01-02, b: 'null', c: !x 1.50}\n"
    found = read("t.yml", text, "a Y text\nb Y text\nc Y text", records="rows")
    assert (found.rows, found.lines) == ([("010", "1_000", None), ("2026-01-02", "null", "1.50")], [3, 4])


def test_each_yaml_document_is_read(read):
    assert read("t.yml", "a: 1\n---\n- a: 2\n- a: 3\n---\n").rows == [("1",), ("2",), ("3",)]


def test_an_element_under_another_name_is_never_lost_silently(read):
    assert 'no "i"' in read("t.xml", '<r><item id="5"/></r>', records="r/i").problem
    assert "left out <item>" in read("t.xml", '<r><i id="4"/><item id="5"/></r>', records="r/i").warnings
    found = read("t.xml", "<r><day>mon</day></r>", "id N text\nday N text;path(/day)", records="r/i")
    assert (found.errors, found.warnings) == ([], "")


@pytest.mark.parametrize(("name", "text"), [("f.xml", '<r><a id="1"/></r>'), ("f.json", '{"r": {"a": [{"id": 1}]}}')])
def test_a_shared_file_may_have_nothing_for_one_feed(project, name, text):
    project.write("rules.csv", "name,files,records\na,f*,r/a\nb,f*,r/b\n")
    project.drop(name, text)
    report = project.run()
    assert (report.ok, report.warnings, project.column("SELECT id FROM a")) == (True, [], ["1"])


@pytest.mark.parametrize("name", ["t.json", "t.xml"])
def test_fields_share_a_list_of_names_and_values(read, name):
    pairs = [[("a", "1"), ("b", "2")], [("b", "3")], [], [("a", "4"), ("c", "0"), ("a", "5")]]
    records = [{"id": "x", "f": [{"n": n, "v": v} for n, v in own]} for own in pairs]
    elements = ("".join(f'<f n="{n}"><v>{v}</v></f>' for n, v in own) for own in pairs)
    xml = "<d>" + "".join(f"<r><id>x</id>{own}</r>" for own in elements) + "</d>"
    fields = "id N text\na Y text;path(f/n=a/v)\nb Y text;path(f/n=b/v)"
    found = read(name, xml if name == "t.xml" else json.dumps(records), fields)
    assert [row[1:] for row in found.rows] == [("1", "2"), (None, "3"), (None, None), ('["4","5"]', None)]


def test_the_keys_of_two_stars_reach_the_rows_and_their_rejects(project):
    fields = "r N integer{}\nday N text;path(#key)\ncurrency Y text;path(../#key)"
    project.feed(fields.format(";range(,1)"), records="*/*", max_errors=1)
    project.load("t.json", json.dumps({"EUR": {"mon": {"r": 1}}, "USD": {"tue": {"r": 2}}}))
    project.write("controlfiles/t.ctl", fields.format(""))
    assert eltkit.retry(project_dir=project.root).ok
    assert project.rows("SELECT r, day, currency FROM t ORDER BY r") == [(1, "mon", "EUR"), (2, "tue", "USD")]


@pytest.mark.parametrize("name", FILES)
def test_a_path_that_leads_back_to_the_records_is_refused(read, name):
    found = read(name, FILES[name], "sku N text\nn N integer;path(count(../lines))", records="orders/lines")
    assert "leads back to the records" in found.errors[0].message
