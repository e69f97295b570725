"""The sandboxed Jinja that models and settings are rendered in."""

import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateSyntaxError
from jinja2.sandbox import SandboxedEnvironment

from eltkit.errors import EltkitError, Place, ProjectError


@cache
def environment() -> SandboxedEnvironment:
    sandbox = SandboxedEnvironment(
        undefined=StrictUndefined, extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"], keep_trailing_newline=True
    )
    # In dbt these mark a setting's type. Here each setting is parsed by its own rule.
    sandbox.filters.update(dict.fromkeys(("as_text", "as_number", "as_bool", "as_native"), lambda value: value))
    return sandbox


def compile_template(source: str, path: str) -> Template:
    sandbox = environment()
    with blaming(path):
        return Template.from_code(sandbox, sandbox.compile(source, path, path), sandbox.globals)


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Turn whatever a template raises into an error at its line."""
    try:
        yield
    except EltkitError:
        raise
    except TemplateSyntaxError as error:
        raise ProjectError(f"Jinja: {error.message}", Place(path, error.lineno)) from None
    except Exception as error:
        lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == path]
        raise ProjectError(str(error), Place(path, lines[-1] if lines else None)) from None


def render_setting(text: str, context: Mapping[str, Any], place: Place) -> str:
    try:
        return environment().from_string(text).render(context)
    except TemplateSyntaxError:
        # Jinja's message quotes the text, which may be a password.
        raise ProjectError("the value holds {{ or {% but is not valid Jinja.", place) from None
    except Exception as error:
        raise ProjectError(str(error), place) from None
