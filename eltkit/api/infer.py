"""`eltkit infer`: write a controlfile from all the values of a sample."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from eltkit.errors import DataError, EltkitError, MachineError, ProjectError, plural
from eltkit.history.file_report import printable
from eltkit.load.stream import grouped
from eltkit.project.controlfile import parse_controlfile
from eltkit.project.feeds import read_bare_feeds
from eltkit.project.layout import Layout, overridden, parse_overrides
from eltkit.project.routing import Router
from eltkit.project.text import storable
from eltkit.readers.base import Findings, Outline
from eltkit.readers.choice import reader_for
from eltkit.readers.content import Content
from eltkit.readers.totals import TotalsDetector
from eltkit.readers.type_inference import FeedRules


@dataclass
class Inference:
    """An inferred controlfile, with the `settings` that it needs in rules.csv. Its comments repeat them and `notes`."""

    controlfile: str = ""
    settings: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    rows: int = 0


def infer(
    file: str | Path, layout: Layout | None = None, *, project_dir: str | Path | None = None, **settings: object
) -> Inference:
    """Write the text of a controlfile that fits a sample file.

    `settings` say how to read the file, as in rules.csv. They default to those of the feed that takes it, if any.
    """
    path, name = Path(file), storable(Path(file).name)
    if not path.is_file():
        raise ProjectError(f"there is no file {storable(str(path))}.")
    layout = layout or _feeds_layout(name, project_dir)
    layout = overridden(replace(layout, controlfile=None), parse_overrides(settings))
    found = Inference(settings={key: str(value) for key, value in settings.items() if value is not None})
    try:
        lines = _field_lines(path, layout, found)
    except DataError as error:
        raise EltkitError(printable(f"{name}: {error}")) from None
    except OSError as error:
        raise MachineError(f"{name} can't be read: {error.strerror}.") from None
    comments = [f"Inferred from {plural(found.rows, 'row')} of {name}."]
    comments += [f"In rules.csv, set {key} to {value}" for key, value in found.settings.items()]
    table = [("# name", "nullable", "rules"), *lines]
    width = max(len(row[0]) for row in table)
    text = [
        *(f"# {printable(comment)}" for comment in comments + found.notes),
        *(f"{a:{width}}  {b:8}  {c}" for a, b, c in table),
    ]
    found.controlfile = "\n".join(text) + "\n"
    return found


def _feeds_layout(name: str, project_dir: str | Path | None) -> Layout:
    # The project may well lack the very controlfile that is being written.
    with suppress(EltkitError):
        if project_dir is not None and (route := Router(read_bare_feeds(Path(project_dir))).route(name)):
            return route.feed.layout
    return Layout()


def _field_lines(path: Path, layout: Layout, found: Inference) -> list[tuple[str, str, str]]:
    content, findings = Content(path, layout), Findings()
    content.hashing = False
    try:
        outline = _outline(content, layout, found)
        if outline.fields:
            draft = "".join(f"{name} Y text;{place or ''}\n" for name, place in outline.fields.items())
            layout = overridden(
                replace(layout, controlfile=parse_controlfile(draft, "the draft")), parse_overrides(outline.settings)
            )
        batches = reader_for(content, layout).read(content, layout, findings)
        first = next(batches)
        profiles = {column.name: FeedRules(layout, column.type) for column in list(first.schema)[:-1]}
        totals = TotalsDetector(layout, findings)
        for lot in grouped(totals.watching(chain([first], batches)), storing=False):
            found.rows += lot.num_rows
            for profile, column in zip(profiles.values(), lot.columns, strict=False):
                profile.add(column)
        totals.judge(lambda: reader_for(content, layout).read(content, layout, Findings()), doubts := Findings())
        found.notes += [f"Line {error.line}: {error.message} Then infer again." for error in doubts.errors]
    except DataError as error:
        findings.fail(str(error), error.line)
    if error_found := next(iter(findings.errors), None):
        raise DataError((f"line {error_found.line}: " if error_found.line else "") + error_found.message)
    if not profiles:
        raise DataError("it has no columns.")
    found.notes += [f"{warning[0].upper()}{warning[1:]}." for warning in findings.warnings]
    lines, commas = [], any(profile.has_decimal_comma for profile in profiles.values())
    for name, profile in profiles.items():
        rule, note = profile.rule(commas)
        found.notes += [f"{name} {note}."] if note else []
        rules = ";".join(filter(None, [rule, outline.fields.get(name)]))
        lines.append((name, "Y" if profile.empties or not found.rows else "N", rules))
    return lines


def _outline(content: Content, layout: Layout, found: Inference) -> Outline:
    first = next(iter(content.members), content)
    describe = getattr(reader_for(first, layout), "outline", None)
    outline: Outline = describe(first, layout) if describe else Outline({}, {})
    found.settings |= outline.settings
    found.notes += outline.notes
    return outline
