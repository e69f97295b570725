"""`eltkit import`: add an older tool's jobs to a project."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from eltkit.errors import ProjectError, SourceLocation, TargetError, plural
from eltkit.importers import dbi, etlp
from eltkit.importers.draft import Existing, FeedDraft, ImportContext
from eltkit.inboxes.folders import writing
from eltkit.project.feeds import RULES, rules_rows
from eltkit.project.names import TableName
from eltkit.project.profiles import Profile, read_profile
from eltkit.project.rules_sheet import RulesSheet
from eltkit.project.text import read_text, shown
from eltkit.results import Report
from eltkit.runner.overlay import project_with
from eltkit.runner.preflight import check_operations
from eltkit.session import reporting


def import_(
    file: str | Path, project_dir: str | Path = ".", *, target: str | None = None, dry_run: bool = False
) -> Report:
    """Add rows to rules.csv, with their controlfiles and hooks. `warnings` lists what did not come across.

    It replaces nothing, and writes nothing if the project would refuse one of the rows.
    """
    with reporting() as report, ExitStack() as stack:
        root, source = Path(project_dir).resolve(), Path(file).resolve()
        text = read_text(source, root, errors="replace")
        if not (importer := next((module for module in (dbi, etlp) if module.recognises(text)), None)):
            raise ProjectError(
                "this is neither an ETLp job configuration (with <sections>) nor a DBI_RS_Loader rules table "
                "(saved as CSV, with a Table_File_Name column).",
                SourceLocation(shown(source, root)),
            )
        profile = read_profile(root, target)
        look_up = _tables(profile, root, stack) if target else lambda schema, table: Existing()
        drafts = importer.convert(ImportContext(root, source, profile, _names(root), look_up))
        remarks = list(dict.fromkeys(f"{place}: {remark}" for draft in drafts for place, remark in draft.remarks))
        files = _new_files(drafts, root)
        _check(files, drafts, root, target)
        if remarks and files and not dry_run:
            files[root / f"{source.name}.notes.txt"] = "".join(f"{remark}\n" for remark in remarks).encode()
        # rules.csv goes last, since a row that names a missing controlfile would break the project.
        for path in () if dry_run else sorted(files, key=lambda path: path.name == RULES):
            with writing(path) as out:
                out.write(files[path])
            report.written.append(shown(path, root))
        report.warn("import", *remarks)
        report.notes += _closing_words(drafts, files, root, dry_run)
    return report


def _tables(profile: Profile, root: Path, stack: ExitStack) -> Callable[[str | None, str], Existing]:
    from eltkit.targets.base import open_target

    if not (output := profile.target):
        return lambda schema, table: Existing()
    target = stack.enter_context(closing(open_target(output, root)))

    def look_up(schema: str | None, table: str) -> Existing:
        try:
            standing = target.inspect(TableName(schema or target.schema, table))
        except TargetError as error:
            raise TargetError(output.scrub(f"{output.name}: {error}")) from None
        return Existing(standing.columns, standing.primary_key)

    return look_up


def _names(root: Path) -> list[str]:
    """The feeds and models that are there already. Hooks may be too, for feeds that are yet to come."""
    rows = rules_rows(read_text(root / RULES, root)) if (root / RULES).exists() else ()
    return [*(row["name"] for _, row in rows), *(path.stem for path in (root / "models").rglob("*.sql"))]


def _new_files(drafts: Sequence[FeedDraft], root: Path) -> dict[Path, bytes]:
    rules = root / RULES
    old = rules.read_bytes() if rules.exists() else b""
    sheet, files, seen = RulesSheet(old), dict[Path, bytes](), set[str]()
    for draft in drafts:
        if draft.name.lower() in seen:
            raise ProjectError(f'"{draft.name}" is there twice. Give one of them another name.', draft.place)
        seen.add(draft.name.lower())
        if sheet.rows.get(draft.name, draft.row) != draft.row:
            problem = f"{RULES} has a feed {draft.name} already, with other settings."
            raise ProjectError(f"{problem} To import it afresh, remove that row.", draft.place)
        for name, data in draft.files.items():
            if files.setdefault(path := root / name, path.read_bytes() if path.exists() else data) != data:
                raise ProjectError(f"there is a {name} already, with other content. Rename or remove it.", draft.place)
    files = {path: data for path, data in files.items() if not path.exists()}
    new = [draft.row for draft in drafts if draft.name not in sheet.rows]
    return files | ({rules: sheet.with_new_rows(new)} if new else {})


def _check(files: Mapping[Path, bytes], drafts: Sequence[FeedDraft], root: Path, target: str | None) -> None:
    stand_ins = {root / draft.lacking: b"field Y text" for draft in drafts if draft.lacking}
    try:
        with project_with(root, {**stand_ins, **files}, target) as project:
            check_operations(project)
    except ProjectError as error:
        place, cause = error.place, str(error)
        if place and place.path == RULES and root / RULES in files:
            rows = rules_rows(files[root / RULES].decode("utf-8-sig").replace("\r\n", "\n"))
            name = next((row["name"] for own, row in rows if own == place), None)
            if draft := next((draft for draft in drafts if draft.name == name), None):
                cause = f"{draft.place}: {draft.name}: {cause.removeprefix(f'{place}: ')}"
        raise ProjectError(f"{cause} Nothing was imported.") from None


def _closing_words(drafts: Sequence[FeedDraft], files: Mapping[Path, bytes], root: Path, dry_run: bool) -> list[str]:
    if not files:
        return ["The project has all of this already."]
    if dry_run:
        shown_files = (f"--- {shown(path, root)}" for path in files)
        texts = (data.decode(errors="replace").splitlines() for data in files.values())
        lines = [line for name, text in zip(shown_files, texts, strict=True) for line in (name, *text)]
        return [*lines, "This was a dry run: nothing was written."]
    held = [draft.name for draft in drafts if draft.held]
    waiting = f" Not active until mended: {', '.join(held)}." if held else ""
    step = "see to the warnings, then " if any(draft.remarks for draft in drafts) else ""
    return [f"Imported {plural(len(drafts), 'feed')}.{waiting} Next: {step}eltkit run --dry-run"]
