import pytest

from eltkit.readers.delimited import irregular

PAIR = "shop_name N text\nprice N float\n"
ROWS = [("a", "1"), ("b", "2")]


@pytest.mark.parametrize("controlfile", [PAIR, None])
@pytest.mark.parametrize(
    "text",
    [
        "shop_name,price\na,1\nb,2",
        "\ufeffShop Name;PRICE\r\na;1\r\nb;2\r\n",
        "shop_name\tprice\ra\t1\r\nb\t2\n",
        "sep=|\nshop_name|price\na|1\nb|2\n",
        "Weekly report\n\nshop_name,price\na,1\nb,2\n",
        "Weekly report;\n;\nshop_name;price\na;1\n;\n  \nb;2\n;\n",
        "Shops, February\nshop_name;price\na;1\nb;2\n",
        "Shops, north, February\n\nshop_name,price\na,1\nb,2\n",
        "shop_name,price,\na,1,\nb,2,\n",
        "shop_name,price\na,1,\nb,2,\n",
        'shop_name , price\n "a" , 1\nb\u00a0,\t2 \n',
        '"shop_name","price"\n"a","1"\n"b","2"\n\x1a',
    ],
)
def test_files_as_people_save_them_give_the_same_rows(read, text, controlfile):
    found = read("t.csv", text, controlfile)
    assert (found.errors, found.names, found.rows) == ([], ["shop_name", "price"], ROWS)


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("Title\nshop_name;price\r\n a ;1\r\n\r\nb;2\r\n", {}),
        ('shop_name,price,\n"a",1,\nb,2,\n', {"escape": "\\"}),
        ('shop_name<>price\n"a"<>1\nb<>2\nEND\n', {"delimiter": "<>", "footer": 1, "clean": "nul;pad;rejoin"}),
    ],
)
def test_regular_files_stay_on_the_fast_path(read, monkeypatch, text, settings):
    monkeypatch.delattr(irregular.RecordValidator, "rows")
    assert read("t.csv", text, PAIR, **settings).rows == ROWS


def test_columns_are_found_in_any_order_and_unknown_ones_are_named(read):
    found = read("t.csv", "price,note,ShopName\n1,x,a\n", PAIR)
    assert found.rows == [("a", "1")]
    assert "unknown column note" in found.warnings


def test_a_missing_column_is_an_error_with_a_suggestion(read):
    assert "lacks price, which t.ctl needs. Is it prize?" in read("t.csv", "shop_name,prize\na,1\n", PAIR).problem


def test_blank_and_repeated_names_get_their_own(read):
    text = "a,,A,file_id\n1,2,3,4\n"
    assert read("t.csv", text).names == ["a", "column_2", "a_2", "file_id_2"]
    assert read("t.csv", text, "a_2 N text\ncolumn_2 N text\na N text").rows == [("3", "2", "1")]
    assert "2 columns that could be a" in read("t.csv", "a,a\n1,2\n", "a N text").problem


def test_decomposed_accents_are_composed(read):
    text = "cafe\u0301,x\ne\u0301,\ufa19\n"
    assert read("t.csv", text, "café N text\nx N text").rows == [("é", "\ufa19")]
    assert read("t.csv", text, compose="N").rows == [("e\u0301", "\ufa19")]


@pytest.mark.parametrize(
    ("data", "settings", "value"),
    [
        (b"k\xd5v\n1\xd5\xe9\n", {"delimiter": "325", "encoding": "latin-1"}, "é"),
        (b"k\xd5v\n1\xd5" + "աé".encode() + b"\n", {"delimiter": "325"}, "աé"),
        (b'k\xd5v\n1\xd5"a,b"\n', {"delimiter": "325"}, "a,b"),
        ("kÕv\n1Õé\n".encode(), {"delimiter": "325"}, "é"),
        (b"k\0v\n1\0a\n", {"delimiter": "000"}, "a"),
        (b'k<|sep|>v\n1<|sep|>"a<|sep|>b"\n', {"delimiter": "<|sep|>"}, "a<|sep|>b"),
        (b'k,v\n1,"a\n', {"quote": "none"}, '"a'),
        (b'k,v\n1,"C:\\temp \\"x\\""\n', {"escape": "backslash"}, 'C:\\temp "x"'),
        (b"k,v\n1,NA\n", {"null": "NA;-"}, None),
        (b"k,v\n1, a \n", {"trim": "N"}, " a "),
    ],
)
def test_declared_dialects(read, data, settings, value):
    assert read("t.csv", data, **settings).rows == [("1", value)]


def test_skip_goes_by_position_unless_a_skipped_line_names_the_fields(read):
    assert read("t.csv", 'a "title\nx,y\na,1\n', PAIR, skip=2).rows == [("a", "1")]
    assert read("t.csv", "price,shop_name\n1,a\n", PAIR, skip=1).rows == [("a", "1")]
    assert read("t.csv", "a;1\n", skip=0).names == ["column_1", "column_2"]


@pytest.mark.parametrize("footer", [2, "qr/^(Total|END)/"])
def test_a_footer_is_left_out(read, footer):
    found = read("t.csv", 'shop_name,price\na,1\nb,2\n\nTotal,3\nEND "\n,\n', PAIR, footer=footer)
    assert (found.errors, found.rows) == ([], ROWS)


def test_a_missing_footer_never_costs_a_record_silently(read):
    assert '"b,2"' in read("t.csv", "x,y\na,1\nb,2\n", footer=1).warnings
    assert read("t.csv", "x,y\na,1\nb,2\n", footer="qr/^Total/").rows == ROWS


@pytest.mark.parametrize(
    ("data", "line", "cause"),
    [
        (b"x,y\na,1\nb\n", 3, "clean"),
        (b"x,y\na,1,5\n", 2, "needs quotes"),
        (b"x,y\n'a,b',1\n", 2, "set quote"),
        (b'x,y\n"a\\"b",1\n', 2, "set escape"),
        (b'x,y\na,"1\nb,2\n', 2, "never closed"),
        (b'x,y\na,"1\nb,2"\n', 2, "trust_quotes"),
        (b"x,y\na,1\nTotal: 1\n", 3, "set footer"),
        (b"x,y\ncaf\xe9,1\n", 2, "set encoding"),
        (b"x,y\na\0,1\n", 2, "NUL"),
        ("x,y\na,1\n".encode("utf-16"), 1, "set encoding"),
        (b"PK\x03\x04junk", None, "zip"),
        (b"", None, "empty"),
    ],
)
def test_a_fault_names_its_line_and_its_likely_cause(read, data, line, cause):
    (error,) = read("t.csv", data).errors
    assert error.line == line
    assert cause in error.message


def test_a_line_that_cannot_be_split_is_shown_with_its_bad_bytes(read):
    (error,) = read("t.csv", b'x,y\na,"op\xffen\n').errors
    assert error.value == 'a,"op\\xffen'


def test_nuls_are_removed_on_request(read):
    found = read("t.csv", "x,y\na,1\n\0b,2\0\0\n", clean="nul")
    assert (found.rows, found.warnings) == (ROWS, "removed 3 NUL bytes, the first on line 3")


def test_short_rows_are_padded_on_request(read):
    found = read("t.csv", "x,y,z\na\nb,2,3\nc,4\nd,1,2,3\n", clean="pad")
    assert found.rows == [("a", None, None), ("b", "2", "3"), ("c", "4", None)]
    assert (found.places, found.warnings) == ([(5, None)], "padded 2 short rows, at line 2, 4")


@pytest.mark.parametrize("size", [16, 23, 1 << 20])
def test_broken_rows_are_rejoined_on_request(read, block, size):
    block(size)
    text = "id,a,b\n1,x\ry,p\n2,x\n\ny\nz,p\n3,x,p\nq\n4,x,p\n5,x\n6,x,p\n"
    found = read("t.csv", text, "id N integer\na N text\nb N text", clean="rejoin")
    assert found.rows == [("1", "x y", "p"), ("2", "x y z", "p"), ("3", "x", "p q"), ("4", "x", "p"), ("6", "x", "p")]
    assert (found.lines, found.places) == ([2, 4, 8, 10, 12], [(11, None)])
    assert found.warnings == "rejoined 3 broken rows, at line 2, 4, 8"


def test_a_line_that_could_belong_to_either_neighbour_is_not_guessed_at(read):
    text = "a,b\nx,1\ny\nz,2\n"
    assert read("t.csv", text, clean="rejoin").places == [(3, None)]
    assert read("t.csv", text, "a N text\nb N integer", clean="rejoin").rows == [("x", "1"), ("y z", "2")]


def test_rows_set_aside_keep_the_title_the_footer_and_their_bytes(project):
    project.feed("id N integer\nv N text\n", max_errors=2, footer=1, encoding="cp1252")
    project.load("t.csv", b'Title\r\nid,v\r\n1,a\r\nx,"\xe9\r\n\r\nb"\r\n\r\n3,c\r\n4\r\nEND\r\n')
    kept = (project.root / "data/fail/t.rejects.csv").read_bytes()
    assert kept == b'Title\r\nid,v\r\nx,"\xe9\r\n\r\nb"\r\n4\r\nEND\r\n'


def test_every_ragged_line_is_counted(project):
    project.feed()
    result = project.load("t.csv", "a,b\n1,2\n" + "1\n1,2,3\n1,2,\n" * 700)
    assert (result.error_count, result.rows, len(result.errors)) == (1400, 2101, 1000)


@pytest.mark.parametrize("text", ["name\nann\nbob\nx,y\n", "name\nann\nbob\nSmith, J\nDoe, K\n"])
def test_a_list_of_one_column_is_not_taken_for_a_title(read, text):
    found = read("t.csv", text)
    assert (found.rows, found.places[0]) == ([("ann",), ("bob",)], (4, None))
