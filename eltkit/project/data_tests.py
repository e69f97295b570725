"""Data tests: generic ones named in YAML, and SQL files. Each is a query for the rows that break it."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from eltkit.errors import ProjectError, SourceLocation, suggest
from eltkit.project import values
from eltkit.project.config import Config, mapping
from eltkit.project.dbt.context import Names
from eltkit.project.dbt.generic_tests import GENERIC_TESTS
from eltkit.project.dbt.objects import Relation, RowCheck, call_macro, quoted
from eltkit.project.dbt.project_file import DbtProject
from eltkit.project.dbt.scope import PREFIXES, Scope
from eltkit.project.jinja_text import Template, blaming, rendered
from eltkit.project.models import feeds_behind
from eltkit.project.sources import Source
from eltkit.project.text import shown
from eltkit.project.yaml_file import Section


def _threshold(value: object) -> str:
    if not re.fullmatch(
        r"(?:[<>]=?|[!=]?=|<>)\s*-?[\d.]+|between\s+\d+\s+and\s+\d+", text := str(value).strip().lower()
    ):
        raise ValueError("must compare the count of failures with a number, like '>10'.")
    return text


_SETTINGS: dict[str, values.Parser] = {
    "severity": values.one_of("warn", "error", "fatal"),
    "warn_if": _threshold,
    "error_if": _threshold,
    "where": values.text,
    "limit": values.count,
    "fail_calc": values.text,
    "tags": values.items,
    "meta": lambda value: mapping(value) if isinstance(value, Mapping) else {},
    "description": str,
}
# Failing rows are always kept, whatever store_failures says.
_KEEPING = ("store_failures", "store_failures_as", "database", "schema", "alias")
_CONFIG = (*_SETTINGS, *_KEEPING, "enabled")
_CALL = re.compile(r"\s*(?:\{\{\s*)?((?:ref|source)\s*\([^{}]*\))(?:\s*\}\})?\s*|\s*((?:env_)?var\s*\(.*\))\s*")


@dataclass(frozen=True, kw_only=True)
class DataTest:
    """A query for the rows that break an expectation: a generic test from YAML, or a SQL file.

    A generic test has a `macro`, and a `subject`: a node's name or a source's id. A SQL file has a `template`.
    `parents` are the names and ids of everything that the test reads. `package` is the installed one that declares it.
    """

    name: str
    place: SourceLocation
    has_own_name: bool = True
    subject: str | None = None
    column: str | None = None
    macro: str | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    template: Template | None = None
    parents: tuple[str, ...] = ()
    severity: str = "error"
    warn_if: str = "!=0"
    error_if: str = "!=0"
    where: str | None = None
    limit: int | None = None
    fail_calc: str | None = None
    tags: tuple[str, ...] = ()
    meta: Mapping[str, Any] = field(default_factory=dict)
    description: str = ""
    package: str | None = None
    config: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @property
    def id(self) -> str:
        return f"test:{self.name}"

    @property
    def dbt_name(self) -> str:
        """What dbt calls it. A name that dbt makes up has every argument in it, where eltkit's has just the column."""
        if self.has_own_name:
            return self.name
        arguments = {**self.arguments, **({"column_name": self.column} if self.column else {})}
        given = (arguments[key] for key in sorted(arguments, key=str))
        lists = (one.values() if isinstance(one, dict) else one if isinstance(one, list) else [one] for one in given)
        ending = "__".join(re.sub(r"\W+", "_", str(part), flags=re.ASCII) for parts in lists for part in parts)
        (namespace, _, macro), (kind, _, subject) = str(self.macro).rpartition("."), str(self.subject).rpartition(":")
        subject = subject if kind else subject.removeprefix(f"{self.package}.")
        return "_".join([*filter(None, [namespace, kind]), macro, subject.replace(".", "_", 1), ending])

    def sql(self, names: Names) -> str:
        names.name, names.package = self.id, self.package
        if names.settings is not None:
            names.settings = self.config
        names.this = names.this or Relation(f"{names.scope.target['schema']}_dbt_test__audit", self.name)
        if self.template:
            return self.template.render(names)
        with blaming(self.place, names):
            model = relation_of(str(self.subject), names)
            arguments = {key: _argument(value, names, self.place) for key, value in self.arguments.items()}
            arguments |= {"column_name": self.column} if self.column else {}
            rows = f"(SELECT * FROM {model} WHERE {self.where}\n) AS dbt_subquery" if self.where else model
            if own_filter := any(f"{prefix}get_where_subquery" in names.scope.macros for prefix in ("", *PREFIXES)):
                rows = call_macro(names["get_where_subquery"], model)
            sql = call_macro(_generic(str(self.macro), names), model=rows, **arguments)
            # Only a check of the very rows that it was given can share their scan.
            return sql if isinstance(sql, RowCheck) and sql.rows == str(rows) and not own_filter else f"{sql}"


def relation_of(subject: str, names: Names) -> Any:
    if subject.startswith("source:"):
        return call_macro(names["source"], *subject.removeprefix("source:").split(".", 1))
    names.refs.append(subject)
    return names.ref(subject)


def _argument(value: Any, names: Names, place: SourceLocation) -> Any:
    if isinstance(value, list):
        return [_argument(item, names, place) for item in value]
    if isinstance(value, Mapping):
        return {key: _argument(item, names, place) for key, item in value.items()}
    if isinstance(value, str) and (found := _CALL.fullmatch(value)):
        if found[1] and (plain := re.fullmatch(r"""ref\(\s*['"](\w+)['"]\s*\)""", found[1])):
            return call_macro(names["ref"], plain[1])
        return Template(f"{{{{ return({found[1] or found[2]}) }}}}", place).value(names)
    if isinstance(value, str) and (lone := re.fullmatch(r"\s*\{\{((?:(?!\}\}).)*)\}\}\s*", value)):
        return Template(f"{{{{ return({lone[1]}) }}}}", place).value(names)
    return rendered(value, names, place)


def home_of_generic(name: str, scope: Scope, caller: str) -> str | None:
    """The package that has a generic test's macro. As in dbt, one of an installed package needs no prefix."""
    prefix, _, bare = name.rpartition(".")
    for package in [prefix] if prefix else [caller, scope.name, "dbt", *scope.packages]:
        if f"test_{bare}" in (GENERIC_TESTS if package == "dbt" else scope.macros_of(package)):
            return package
    return None


def _generic(name: str, names: Names) -> Callable[..., Any]:
    scope = names.scope
    if package := home_of_generic(name, scope, names.own_package):
        return names.macro(package, f"test_{name.rpartition('.')[2]}")  # type: ignore[no-any-return]
    known = [macro[5:] for macro in (*GENERIC_TESTS, *scope.macros) if macro.startswith("test_")]
    for package in dict.fromkeys([*scope.packages, "dbt_utils"]):
        known += [f"{package}.{macro[5:]}" for macro in scope.macros_of(package) if macro.startswith("test_")]
    raise ValueError(f'the test "{name}" is unknown or not supported.{suggest(name, known)}{scope.advice}')


def generic_tests(subject: str, entry: Section, scope: Scope, dbt: DbtProject) -> Iterator[DataTest]:
    """The tests in the YAML entry of a node or a source."""
    dbt = dbt.owner_of(entry)
    for owner in (entry, *entry.sections("columns")):
        column = None if owner is entry else str(owner.need("name"))
        column = quoted(column) if column and (owner.get("quote") or not _is_sql(column)) else column
        listed = [(item, owner.place_of(key)) for key in ("tests", "data_tests") for item in _list(owner, key)]
        listed += [
            (test, item.place) for item in owner.sections("constraints") for test in _constraint(item, column, dbt)
        ]
        for item, place in listed:
            macro, given = _long_form(item, place)
            arguments = {k: v for k, v in given.items() if k not in (*_CONFIG, *_OWN)}
            # dbt finds a test's config among its `arguments` too.
            nested = given.section("arguments").only(*((*_CONFIG, "config") if scope.like_dbt else ()))
            arguments |= {k: v for k, v in given.section("arguments").items() if k not in nested}
            tested = arguments.pop("column_name", column)
            label = [macro, subject.removeprefix("source:"), tested or ""]
            name = given.get("name") or re.sub(
                r"\W+", "_", "_".join((["source"] if ":" in subject else []) + label)
            ).strip("_")
            test = DataTest(
                name=str(name),
                place=given.place,
                has_own_name=bool(given.get("name")),
                subject=subject,
                column=tested,
                macro=macro,
                arguments=arguments,
            )
            inherited = [owner.only("tags"), owner.section("config").only("tags")] if column else []
            own = [layer for part in (given, nested) for layer in (part.only(*_CONFIG), part.section("config"))]
            if done := _configured(test, [*inherited, *own], scope, dbt):
                yield done


_TREES = ("tests", "data_tests")
_OWN = ("name", "test_name", "config", "arguments")
_KEYWORDS = ("order", "group", "from", "to", "end", "desc", "table", "column", "default", "check", "limit", "at", "by")


def _is_sql(column: str) -> bool:
    """dbt puts a column's name in SQL as it is, so it may be an expression. One that can't be is a name."""
    return column.lower() not in _KEYWORDS and not re.fullmatch(r"\w+( \w+)+", column)


def _list(owner: Section, key: str) -> list[Any]:
    if not isinstance(items := owner.get(key) or [], list):
        raise ProjectError(f'"{key}" must be a list of tests.', owner.place_of(key))
    return items


def _long_form(item: Any, place: SourceLocation) -> tuple[str, Section]:
    if isinstance(item, str):
        return item, Section(place)
    if isinstance(item, Section) and "test_name" in item:
        return str(item["test_name"]), item
    if isinstance(item, Section) and len(item) == 1:
        given = item.section(macro := next(iter(item)))
        given.place = item.place
        return str(macro), given
    raise ProjectError("a test is a name, or a name with its arguments indented below it.", place)


def _constraint(constraint: Section, column: str | None, dbt: DbtProject) -> Iterator[Section]:
    """A contract's constraint, as the tests that enforce it."""

    def test(name: str, **arguments: object) -> Section:
        section = Section(constraint.place)
        section.update(test_name=name, **arguments)
        return section

    kind, columns = constraint.need("type"), [column] if column else constraint.names("columns")
    if kind == "foreign_key" and constraint.get("to") and (others := constraint.names("to_columns")):
        own, other = (f"({', '.join(names)})" for names in (columns, others))
        whole = " AND ".join(f"{name} IS NOT NULL" for name in columns)
        yield test("relationships", column_name=own, to=constraint["to"], field=other, where=whole)
    elif kind not in ("not_null", "unique", "primary_key", "check"):
        problem = f'the constraint "{kind}" is not supported. Use a relationships test, or a SQL file in tests/.'
        if not dbt.present:
            raise ProjectError(problem, constraint.place)
        dbt.notice(f"{constraint.place}: {problem}")
    if kind in ("not_null", "primary_key"):
        yield from (test("not_null", column_name=name) for name in columns)
    if kind in ("unique", "primary_key"):
        yield test("unique", column_name=f"({', '.join(columns)})")
    if kind == "check":
        yield test("dbt_utils.expression_is_true", column_name=None, expression=constraint.need("expression"))


def singular_tests(scope: Scope, dbt: DbtProject) -> Iterator[DataTest]:
    for owner in dbt.with_packages:
        for path, folders in owner.files("test", ".sql"):
            if folders[:1] not in (("generic",), ("fixtures",)):
                template = owner.template(path)
                draft = DataTest(name=path.stem, place=template.place, template=template)
                if test := _configured(draft, [], scope, owner):
                    yield test


def _configured(test: DataTest, layers: list[Section], scope: Scope, dbt: DbtProject) -> DataTest | None:
    """The test with its parents and its config. None if it is not enabled, or can't be read."""
    names = Names(scope, package=dbt.package, settings=None)
    try:
        return _rendered_once(replace(test, package=dbt.package), layers, names, dbt)
    except ProjectError as error:
        if names.missing and dbt.present and not scope.advice:
            dbt.notice(f"{error} So, as in dbt, the test {test.name} is left out.")
        else:
            dbt.leave_out(f"the test {test.name}", error)
        return None


def _rendered_once(test: DataTest, layers: list[Section], names: Names, dbt: DbtProject) -> DataTest | None:
    """A test's parents and its `config()` are learned by rendering it without the engine."""
    path = (*shown(dbt.root / test.place.path, dbt.folder).split("/")[1:-1], test.name)
    plain = Names(names.scope, package=dbt.package, refs=names.refs, sources=names.sources, missing=names.missing)

    def configured() -> Config:
        config = Config(_CONFIG, test.place)
        for layer in (layer for tree in _TREES for layer in dbt.layers(tree, path)):
            config.add_yaml(layer, plain)
        config.add_calls(names.configured, test.template or Template("", test.place))
        for layer in [*layers, *(layer for tree in _TREES for layer in dbt.final_layers(tree, path))]:
            config.add_yaml(layer, plain)
        return config

    config = configured()
    if not config.enabled and not (test.template and "enabled" in test.template.text):
        return None
    try:
        test.sql(names)
    except ProjectError:
        if configured().enabled:
            raise
    config = configured() if names.configured else config
    config.check_keys(dbt)
    parents = [*names.refs, *(name for source in names.sources for name in _behind(source, names.scope))]
    if not config.enabled:
        return None
    return replace(test, parents=tuple(dict.fromkeys(parents)), config=config.plain(), **config.parsed(_SETTINGS))


def _behind(source: Source, scope: Scope) -> list[str]:
    return [source.id, *feeds_behind(source, scope)]
