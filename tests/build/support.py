"""Short ways to set up models and read a run's report."""

DAYS = "day N date\nv N integer\n"


def outcomes(report):
    return {model.name: model.status for model in report.models}


def result(report, name):
    (found,) = (model for model in report.models if model.name == name)
    return found


def verdicts(report):
    return {test.name: test.status for test in report.tests}


def succeed(project, **options):
    report = project.run(**options)
    assert report.ok, [
        *report.errors,
        *(r for r in [*report.models, *report.tests, *report.published] if r.status == "failed"),
    ]
    return report


def follow_at_any_size(monkeypatch):
    """Have models and tests follow every change that they can, though a rebuild would be cheaper."""
    monkeypatch.setattr("eltkit.build.costs.FEWEST_ROWS", 0)
    monkeypatch.setattr("eltkit.build.costs.FEWEST_READ", 0)
    monkeypatch.setattr("eltkit.build.costs.is_small_change", lambda *_: True)
    monkeypatch.setattr("eltkit.build.costs.is_small_part", lambda *_: True)
    monkeypatch.setattr("eltkit.publish.keyless.FEWEST_ROWS", 0)
    monkeypatch.setattr("eltkit.publish.keyless.is_worth_sending", lambda *_: True)


def texts(project, query):
    """Sorted rows, each as one text."""
    rows = project.rows(f"select coalesce(columns(*)::varchar, 'NULL') from ({query})")
    return sorted(",".join(row) for row in rows)
