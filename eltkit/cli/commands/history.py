from collections import Counter
from typing import Annotated

import typer

import eltkit
from eltkit.cli.display import show
from eltkit.cli.options import HERE, Json, ProjectDir, Target
from eltkit.history.file_report import printable
from eltkit.history.journal import Run, Step
from eltkit.results import Observer, Report, to_json


def command(
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, help="How many runs to show.")] = 20,
    all_steps: Annotated[bool, typer.Option("--all", help="List every step of long runs too.")] = False,
    target: Target = None,
    project_dir: ProjectDir = HERE,
    json: Json = False,
) -> None:
    """Show what ran, and which files failed.

    Example: eltkit history --limit 5
    """

    def list_runs(_: Observer) -> Report:
        runs = eltkit.past_runs(project_dir, target=target, limit=limit)
        lines = [line for run in reversed(runs) for line in _describe(run, all_steps)] or ["Nothing has run yet."]
        print(to_json({"runs": runs}) if json else "\n".join(map(printable, lines)))
        raise typer.Exit

    show(json, list_runs)


def _describe(run: Run, all_steps: bool) -> list[str]:
    took = "" if run.seconds is None else f" in {run.seconds:.2f} s"
    lines = [f"#{run.id}  {run.started} UTC  eltkit {run.command}  {run.status}{took}"]
    seen: Counter[tuple[str, str]] = Counter()
    most = len(run.steps) if all_steps else 5
    for step in run.steps:
        seen[step.kind, step.status] += 1
        if seen[step.kind, step.status] <= most or step.status == "failed":
            lines.append(f"    {step.status:<10} {step.kind:<7} {step.name}  {_detail(step)}".rstrip())
    hidden = {kind: count - most for kind, count in seen.items() if count > most and kind[1] != "failed"}
    lines += [
        f"    {status:<10} {kind:<7} ... and {count:,} more (--all lists them)"
        for (kind, status), count in hidden.items()
    ]
    return lines + [f"    error: {error}" for error in run.errors]


def _detail(step: Step) -> str:
    result = step.result
    if step.status == "failed" and result.get("errors"):
        first = result["errors"][0]
        place = ", ".join(filter(None, [first["line"] and f"line {first['line']}", first["field"]]))
        more = f" (and {result['error_count'] - 1:,} more)" if result["error_count"] > 1 else ""
        return f"{place}{': ' * bool(place)}{first['message']}{more}"
    rows = result.get("rows") or result.get("rows_sent")
    where = f"in {step.owner}" if step.kind in ("publish", "verify") else None
    set_aside = result.get("rejected") and f"{result['rejected']:,} set aside"
    return "  ".join(filter(None, [where, rows and f"{rows:,} rows", set_aside, result.get("message")]))
