"""The shape of the package. `lint-imports` checks the layers, and these check what it can't."""

from collections import Counter
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import grimp
import pytest

import eltkit

SOURCE = Path(eltkit.__file__).parent


def test_no_module_is_in_an_import_cycle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph("eltkit", cache_dir=None)
    assert len(graph.modules) == len(list(SOURCE.rglob("*.py"))), "a folder without __init__.py would go unchecked"
    imports = {module: graph.find_modules_directly_imported_by(module) for module in sorted(graph.modules)}
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        pytest.fail(f"an import cycle: {' -> '.join(reversed(error.args[1]))}", pytrace=False)


def test_no_package_holds_over_a_fifth_of_the_source_lines():
    lines = Counter()
    for path in SOURCE.rglob("*.py"):
        lines[path.relative_to(SOURCE).parts[0]] += path.read_bytes().count(b"\n")
    assert {package: count for package, count in lines.items() if count > lines.total() / 5} == {}
