"""Unit tests: a model's SQL, run on rows that are written in its YAML."""

import csv
import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from eltkit.errors import ProjectError, SourceLocation, suggest
from eltkit.project import values
from eltkit.project.config import Config
from eltkit.project.dbt.context import Names
from eltkit.project.dbt.project_file import DbtProject
from eltkit.project.dbt.scope import Scope
from eltkit.project.jinja_text import Template
from eltkit.project.models import Model
from eltkit.project.text import read_text
from eltkit.project.versions import version_numbers
from eltkit.project.yaml_file import Section

THIS = "this:"


@dataclass(frozen=True)
class Fixture:
    """An input or the expected output of a unit test, as rows or as SQL. With neither, a seed stands for itself."""

    place: SourceLocation
    rows: list[dict[str, Any]] | None = None
    sql: str | None = None


@dataclass(frozen=True, kw_only=True)
class UnitTest:
    """A test of one model on fixtures. The keys of `given` are a node's name, a source's id, or THIS."""

    name: str
    place: SourceLocation
    model: str
    given: Mapping[str, Fixture]
    expect: Fixture
    overrides: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    tags: tuple[str, ...] = ()
    package: str | None = None

    @property
    def id(self) -> str:
        return f"unit_test:{self.model}.{self.name}"

    @property
    def parents(self) -> tuple[str, ...]:
        return (self.model,)


def unit_tests(document: Section, models: Mapping[str, Model], scope: Scope, dbt: DbtProject) -> Iterator[UnitTest]:
    """The unit tests in one file. As in dbt, that of a model which is not enabled is not enabled either."""
    dbt = dbt.owner_of(document)
    for entry in document.sections("unit_tests"):
        dbt.check_keys(entry, ("name", "description", "model", "given", "expect", "overrides", "config", "versions"))
        config, name = Config(("tags", "meta", "enabled"), entry.place), str(entry.need("model"))
        for layer in [*dbt.layers("unit_tests", ()), entry.section("config"), *dbt.final_layers("unit_tests", ())]:
            config.add_yaml(layer, Names(scope, package=dbt.package))
        config.check_keys(dbt)
        name = f"{dbt.name}.{name}" if f"{dbt.name}.{name}" in scope.nodes else scope.latest.get(name, name)
        if not config.enabled or (dbt.present and name in scope.nodes and name not in models):
            continue
        if name not in models or models[name].kind == "seed":
            raise ProjectError(f'there is no model "{name}".{suggest(name, models)}', entry.place_of("model"))
        if models[name].script:
            raise ProjectError(f"{name} is a Python model, and a unit test needs SQL.", entry.place_of("model"))
        overrides = entry.section("overrides")
        overrides.allow(("macros", "vars", "env_vars"))
        entry.need("expect")
        expect = _fixture(entry.section("expect"), dbt)
        if expect.rows is None and not expect.sql:
            raise ProjectError('"rows" is missing.', entry.place_of("expect"))
        for model in _versions_tested(models[name], models, entry.section("versions")):
            yield UnitTest(
                name=str(entry.need("name")) + (f"_v{model.version.v}" if model.version else ""),
                place=entry.place,
                model=model.name,
                given={_input(item, model, scope): _fixture(item, dbt) for item in entry.sections("given")},
                expect=expect,
                overrides={key: overrides.section(key) for key in overrides},
                tags=tuple(config.get("tags", ())),
                package=dbt.package,
            )


def _versions_tested(model: Model, models: Mapping[str, Model], choice: Section) -> list[Model]:
    """A model's unit test is run on each of its versions, unless `choice` includes or excludes some."""
    if not model.version:
        return [model]
    choice.allow(("include", "exclude"))
    family = {
        other.version.v: other
        for other in models.values()
        if other.version and (other.package, other.version.name) == (model.package, model.version.name)
    }
    wanted, unwanted = (version_numbers(choice.get(key)) for key in ("include", "exclude"))
    return [other for v, other in family.items() if v in (wanted or family) and v not in unwanted]


def _input(item: Section, model: Model, scope: Scope) -> str:
    if (text := str(item.need("input")).strip()) == "this":
        return THIS
    names = Names(scope, package=model.package)
    Template(f"{{{{ {text} }}}}", item.place).render(names)
    found = [*names.refs, *(source.id for source in names.sources)]
    if len(found) != 1 or found[0] not in (*model.parents, *(source.id for source in model.sources)):
        raise ProjectError(f"{model.name} does not read {text}.", item.place)
    return found[0]


def _fixture(item: Section, dbt: DbtProject) -> Fixture:
    item.allow(("input", "rows", "format", "fixture"))
    parsers = {"format": values.one_of("dict", "csv", "sql")}
    format, rows = values.parse_settings(item, parsers, item.place).get("format", "dict"), item.get("rows")
    if name := item.get("fixture"):
        files = {path.stem: path for path, _ in dbt.files("test", f".{format}")}
        if name not in files:
            problem = f"there is no fixture {name}.{format} in tests/fixtures.{suggest(str(name), files)}"
            raise ProjectError(problem, item.place_of("fixture"))
        rows = read_text(files[name], dbt.root)
    if rows is None:
        return Fixture(item.place)
    if format == "dict":
        return Fixture(item.place, [{str(key): value for key, value in row.items()} for row in item.sections("rows")])
    if not isinstance(rows, str):
        raise ProjectError(f"with the format {format}, rows must be text.", item.place_of("rows"))
    if format == "sql":
        return Fixture(item.place, sql=rows)
    records = list(csv.DictReader(io.StringIO(rows.strip())))
    if any(None in record for record in records):
        raise ProjectError("a row has more fields than the header.", item.place)
    return Fixture(item.place, [{key.strip(): value or None for key, value in record.items()} for record in records])
