"""A template that is rendered without Jinja gives what Jinja would."""

import random

import pytest

import eltkit
from eltkit.errors import ProjectError, SourceLocation
from eltkit.project.jinja_text import Template
from eltkit.project.plain_calls import plain_parts

TEXTS = ["select ", "\n", "\r\n", " ", "{", "}", "}}", "#}", "%}", "'", "é", "\x0c", "\u2028", "{{ 1 }}", "{% raw %}"]
TEXTS += ["{# a #}", "{#}", "{##}", "{#- a #}", "{# a -#}", "{#+ a +#}", "{# {{ ref('a') }} # #}", "{# \n #}"]
VALUES = ["'a'", '"b"', "'a' 'b'", "'a''b'", "'''a'''", "''", "'}}'", "')'", r"'\n'", "'a\nb'", "r'a'", "'é'", "'#'"]
VALUES += ["0", "12", "012", "1_0", "1.5", "1e3", "0x1", "-1", "true", "True", "none", "None", "null", "a", "not true"]
VALUES += ["[]", "[1, 'a',]", "[,]", "{}", "{'a': {'b': [false]}}", "{1}", "{[1]: 2}", "{a: 1}", "(1, 2)", "[1][0]"]


def random_template(chance):
    def call():
        keys = ["", "", "k=", "j = ", "if=", "none="]
        given = [chance.choice(keys) + chance.choice(VALUES) for _ in range(chance.randrange(3))]
        opening, closing = chance.choice([("{{", "}}"), ("{{ ", " }}"), ("{{\n", "\n}}"), ("{{- ", " -}}")])
        return f"{opening}{chance.choice(['ref', 'config', 'var'])}({chance.choice([', ', ',']).join(given)}){closing}"

    return "".join(chance.choice([call(), chance.choice(TEXTS)]) for _ in range(chance.randint(1, 3)))


def outcome(template):
    def fail(*_, **__):
        raise ValueError("it has no value.")

    def echo(*given, **named):
        return given, named

    try:
        return template.render({"ref": echo, "config": echo, "var": fail})
    except ProjectError as error:
        return str(error)


def test_random_templates_give_the_text_or_the_error_that_jinja_gives():
    chance, place = random.Random(1), SourceLocation("m.sql")
    plain = {text for _ in range(3000) if plain_parts(text := random_template(chance))}
    assert len(plain) > 300
    for text in plain:
        by_jinja = Template(text, place)
        by_jinja._plain_parts = None
        assert outcome(Template(text, place)) == outcome(by_jinja), text


def test_macro_that_takes_the_name_ref_is_called(project):
    project.write("macros/ref.sql", "{% macro ref(name) %}{{ return('(select 7 as k)') }}{% endmacro %}")
    project.model("m", "select k from {{ ref('anything') }}")
    assert project.run().ok
    assert project.rows("FROM m") == [(7,)]


def test_error_names_the_line_of_the_call(project):
    project.write("models/m.sql", "select *\n{# one\ntwo #}\nfrom {{ ref('nothing') }}")
    with pytest.raises(eltkit.ProjectError, match=r'm\.sql:4: there is no model or feed "nothing"'):
        project.run()
