"""rules.csv, and which feed takes a file."""

import pytest

import eltkit
from eltkit.project.feeds import read_feeds
from eltkit.project.routing import Router, natural_order


@pytest.mark.parametrize(
    "text",
    [
        'name,unique_key,mode,skip\nt,"a;b",upsert,1\n',
        '\ufeffName;Unique Key;MODE;skip;\r\nt;"a;b";Upsert;1.0;\r\n;;;;\r\n',
        "Our feeds\n\nskip\tname\tmode\tunique_key\r1\t t \tupsert\ta; b\r",
        'sep=|\nname | mode | unique_key | skip\n"t" | "upsert" | "a;b" | 1',
    ],
)
def test_rules_are_read_as_people_save_them(project, text):
    project.write("rules.csv", text)
    (feed,) = read_feeds(project.root)
    assert (feed.name, feed.strategy.mode, feed.strategy.unique_key, feed.layout.skip) == ("t", "upsert", ("a", "b"), 1)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("name,delimeter\nt,;", '1: unknown column "delimeter". Did you mean delimiter'),
        ("name,mode,Mode\nt,,", "1: .* twice"),
        ('name,description\na,"x\ny"\nt,b,c', "4: .*under no column"),
        ("name,delimiter\nt,11", "2: .*three octal digits"),
        ("name,encoding\nt,klingon", "2: .*not a known encoding"),
        ("name,format\nt,exel", "2: .*Did you mean excel"),
        ("name,thousands\nt,.", "2: thousands and decimal"),
        ("name,clean\nt,join", "2: .*Did you mean rejoin"),
        ("name,files\nt,in/t*", "2: .*inbox"),
        ("name,mode,max_errors\nt,replace,1", "2: max_errors"),
        ("name,delivery\nt,qr/t/", "2: .*needs a group"),
        ("name,table\n*,t", r"2: the \* rule"),
        ("name,files,when,archive\na,f*,true,x\nb,f*,true,y", "3: .*same archive"),
        (b"name\ncaf\xe9", "2: the encoding is not UTF-8"),
    ],
)
def test_a_mistake_names_its_line(project, text, says):
    project.write("rules.csv", text)
    with pytest.raises(eltkit.ProjectError, match=rf"rules\.csv:{says}"):
        read_feeds(project.root)


@pytest.mark.parametrize(
    ("file", "feed", "canonical"),
    [
        ("sales_1.csv", "sales", "sales_1.csv"),
        ("SALES 2026.XLSX", "sales", "SALES 2026.XLSX"),
        ("sales_eu_1.json.zst", "sales_eu", "sales_eu_1.json"),
        ("salesman.csv", None, None),
        ("sales_1.pdf", None, None),
        ("cafe\u0301.csv", "café", "cafe\u0301.csv"),
        ("web.log.1", "web", "web.log.1"),
        ("p_1.v2.csv.gz", "prices", "p_1"),
        ("STOCK-1.DAT.bz2", "stock", "STOCK-1.DAT"),
    ],
)
def test_which_feed_takes_a_file(project, file, feed, canonical):
    project.write(
        "rules.csv",
        "name,files,format\nsales\nsales_eu\ncafé\nweb,,apache_log\nprices,qr/(p_\\d+)\\./\nstock,stock-*.dat\n",
    )
    route = Router(read_feeds(project.root)).route(file)
    assert (route and route.feed.name, route and route.name) == (feed, canonical)


def test_a_file_that_two_patterns_claim_stays_and_is_an_error(project):
    project.write("rules.csv", "name,files\na,x*\nb,*.csv\n")
    project.drop("x.csv", "a\n1\n")
    assert "matches the files of a" in project.run().errors[0]
    assert project.files("incoming") == ["x.csv"]


def test_files_go_in_natural_order():
    names = ["a_2.csv.gz", "A_9.csv", "a_10.csv", "b.csv"]
    assert sorted([*names[2:], *names[:2]], key=natural_order) == names
