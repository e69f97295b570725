"""Answers to a file's sender."""

import json

import pytest

import eltkit
from tests.support.operations import killed_at
from tests.support.postgres import free_port

STYLESHEET = """<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
<xsl:output omit-xml-declaration="yes"/><xsl:template match="/reply">{}</xsl:template></xsl:stylesheet>"""


def answers(project):
    """Takes them away, as a sender would."""
    paths = sorted((project.root / "out").glob("*"))
    found = [json.loads(path.read_text()) for path in paths]
    for path in paths:
        path.unlink()
    return {answer["id"]: answer["status"] for answer in found}


def test_a_pass_waits_for_the_target_and_a_fail_does_not(project, pg):
    project.feed("v N integer", reply="out")
    project.output("pg", pg.output(port=free_port(), retries=0))
    project.drop("t_1.csv", "v\n1\n")
    project.drop("t_2.csv", "v\nx\n")
    project.run(target="pg")
    assert answers(project) == {"t_2.csv": "fail"}
    project.run()
    assert answers(project) == {}
    project.output("pg", pg.output())
    project.run(target="pg")
    assert answers(project) == {"t_1.csv": "pass"}
    project.run(target="pg")
    assert answers(project) == {}


@pytest.mark.parametrize("mended_by", ["unload", "the target"])
def test_the_file_that_a_target_refuses_fails_and_the_others_wait(project, pg, mended_by):
    project.feed("v N integer", reply="out")
    pg("CREATE TABLE t (v bigint CONSTRAINT small CHECK (v < 2), file_id bigint)")
    project.drop("t_1.csv", "v\n1\n")
    project.drop("t_2.csv", "v\n2\n")
    project.run(target="pg")
    assert answers(project) == {"t_2.csv": "fail"}
    if mended_by == "unload":
        eltkit.unload("t_2.csv", project.root, target="pg")
        assert answers(project) == {"t_1.csv": "pass"}
    else:
        pg("ALTER TABLE t DROP CONSTRAINT small")
        project.run(target="pg")
        assert answers(project) == {"t_1.csv": "pass", "t_2.csv": "pass"}


@pytest.mark.slow
@pytest.mark.parametrize("place", ["eltkit.load.archive:file_away", "eltkit.notify.replies:clear_pending"])
def test_a_crash_does_not_lose_an_answer(project, place):
    project.feed(reply="out")
    project.drop("t_1.csv", "v\n1\n")
    killed_at(project, place, "run")
    project.run()
    assert answers(project) == {"t_1.csv": "pass"}


@pytest.mark.parametrize(
    ("name", "template", "answer"),
    [
        ("a.xml.j2", "<a ok='{{ status }}'>{{ errors[0].value }}</a>", "<a ok='fail'>=&lt;/a&gt;&#34;,</a>"),
        ("a.json.j2", '["{{ errors[0].value }}", {{ rows }}, {{ id | tojson }}]', '["=</a>\\",", 1, "t_1.csv"]'),
        ("a.csv.j2", "{{ status }},{{ errors[0].value }}", 'fail,"\'=</a>"","'),
        (
            "a.xsl",
            STYLESHEET.format('<n s="{status}"><xsl:value-of select="errors/error/value"/></n>'),
            '<n s="fail">=&lt;/a&gt;",</n>',
        ),
    ],
)
def test_a_template_shapes_the_answer_and_a_senders_text_stays_text(project, name, template, answer):
    project.write(f"templates/{name}", template)
    project.feed("v N integer", reply="out", reply_template=f"templates/{name}")
    project.load("t_1.csv", 'v\n"=</a>"","\n')
    (path,) = (project.root / "out").glob("t_1.csv.reply.*")
    assert path.read_text().strip() == answer


def test_an_answer_outlasts_a_broken_template(project):
    project.feed(reply="out", reply_template="a.xsl")
    project.write(
        "a.xsl", STYLESHEET.format(f"<xsl:copy-of select=\"document('{project.write('own.xml', '<own/>')}')\"/>")
    )
    project.drop("t_1.csv", "v\n1\n")
    assert "a.xsl" in project.run().errors[0]
    project.feed(reply="out")
    project.run()
    assert answers(project) == {"t_1.csv": "pass"}
