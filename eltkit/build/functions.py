"""The Python functions in a project's functions/ folder, for use in SQL."""

import ast
import inspect
import traceback
from collections.abc import Iterator
from datetime import date, datetime, time
from importlib.util import find_spec
from types import ModuleType, NoneType, UnionType

import duckdb

from eltkit.engine.connection import brief
from eltkit.errors import ProjectError, SourceLocation
from eltkit.project.project import Project


def _parsed(project: Project) -> Iterator[tuple[str, ast.Module, list[ast.FunctionDef]]]:
    for path, text in project.functions.items():
        try:
            tree = ast.parse(text, path)
        except SyntaxError as error:
            raise ProjectError(f"not valid Python: {error.msg}.", SourceLocation(path, error.lineno)) from None
        yield path, tree, [node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name[0] != "_"]


def deterministic_functions(project: Project) -> list[str]:
    """The functions in files that say `DETERMINISTIC = True`. Any other is taken to be volatile."""
    return [
        function.name.lower()
        for _, tree, functions in _parsed(project)
        if any(ast.unparse(node) == "DETERMINISTIC = True" for node in tree.body)
        for function in functions
    ]


def register_functions(project: Project, connection: duckdb.DuckDBPyConnection) -> None:
    if project.functions and not find_spec("numpy"):
        problem = "Python functions need an extra. Install it with: pip install 'eltkit[functions]'"
        raise ProjectError(problem, SourceLocation(next(iter(project.functions))))
    for path, tree, functions in _parsed(project):
        module = ModuleType("functions")
        module.__file__ = str(project.root / path)
        try:
            exec(compile(tree, path, "exec"), vars(module))
        except Exception as error:
            lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == path]
            raise ProjectError(
                f"{type(error).__name__}: {error}", SourceLocation(path, lines[-1] if lines else None)
            ) from None
        for node in functions:
            _register(connection, node.name, getattr(module, node.name), SourceLocation(path, node.lineno))


def _register(connection: duckdb.DuckDBPyConnection, name: str, function: object, place: SourceLocation) -> None:
    assert callable(function)
    try:
        signature = inspect.signature(function, eval_str=True)
        types = [*(parameter.annotation for parameter in signature.parameters.values()), signature.return_annotation]
        if signature.empty in types:
            raise ValueError("annotate each parameter and the result, like: def f(name: str) -> int")
        *parameters, result = map(_sql_type, types)
        # None goes in and comes out as NULL.
        connection.create_function(name, function, parameters, result, null_handling="special", side_effects=True)  # type: ignore[call-overload]
    except (duckdb.Error, ValueError, TypeError, NameError) as error:
        raise ProjectError(f"{name} can't be used in SQL: {brief(error)}", place) from None


def _sql_type(annotation: object) -> object:
    if isinstance(annotation, UnionType) and len(kinds := set(annotation.__args__) - {NoneType}) == 1:
        annotation = kinds.pop()
    moments: dict[object, str] = {date: "DATE", datetime: "TIMESTAMP", time: "TIME"}
    return duckdb.sqltypes.DuckDBPyType(moments.get(annotation, annotation))
