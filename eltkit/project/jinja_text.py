"""Text that may hold Jinja. Jinja is imported on first use, so a project of feeds alone never pays for it."""

import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from eltkit.errors import EltkitError, ProjectError, SourceLocation, suggest
from eltkit.project.dbt.objects import Returned
from eltkit.project.plain_calls import OPENING, PlainCall, plain_parts

if TYPE_CHECKING:
    import jinja2


class Template:
    """A model's SQL or a setting's value, ready to render. `place` is its file, or the line of the setting.

    `package` is the installed package that it comes from, if any. There an undefined name is empty, as in dbt.
    """

    def __init__(self, text: str, place: SourceLocation, package: str | None = None) -> None:
        self.text, self.place, self.package = text, place, package

    @cached_property
    def compiled(self) -> "jinja2.Template":
        from eltkit.project.jinja import compile_template

        return compile_template(self.text, self.place, lenient=self.package is not None)

    @cached_property
    def _plain_parts(self) -> list[str | PlainCall] | None:
        return plain_parts(self.text)

    def render(self, names: Mapping[str, Any]) -> str:
        return str(self.value(names))

    def value(self, names: Mapping[str, Any]) -> Any:
        """The text, or what the template passes to `return()`."""
        if not has_jinja(self.text):
            return self.text
        if (text := self._without_jinja(names)) is not None:
            return text
        from eltkit.project.jinja import run

        with blaming(self.place, names):
            try:
                return run(self.compiled, names)[0]
            except Returned as returned:
                return returned.value

    def _without_jinja(self, names: Mapping[str, Any]) -> str | None:
        """The text, if the template has only plain calls, and no macro has taken the name of one."""
        if (parts := self._plain_parts) is None:
            return None
        called = {part.function for part in parts if isinstance(part, PlainCall)}
        with blaming(self.place, names):
            functions = {name: names.get(name) for name in called}
        if any(found is None or type(found).__module__.startswith("jinja2.") for found in functions.values()):
            return None

        def result(call: PlainCall) -> str:
            positional, named = call.arguments()
            with blaming(SourceLocation(self.place.path, self.place.line or call.line), names):
                return str(functions[call.function](*positional, **named))  # type: ignore[misc]

        return "".join(part if isinstance(part, str) else result(part) for part in parts)


def has_jinja(value: object) -> bool:
    return isinstance(value, str) and OPENING.search(value) is not None


def rendered(value: Any, names: Mapping[str, Any], place: SourceLocation) -> Any:
    """A setting, with the Jinja in each of its texts rendered."""
    if isinstance(value, Mapping):
        return {key: rendered(item, names, place) for key, item in value.items()}
    if isinstance(value, list):
        return [rendered(item, names, place) for item in value]
    return Template(value, SourceLocation(place.path, place.line or 1)).render(names) if has_jinja(value) else value


@contextmanager
def blaming(place: SourceLocation, names: Mapping[str, Any]) -> Iterator[None]:
    """Turn whatever a template raises into an error at its line, naming the macro's line too."""
    try:
        yield
    except EltkitError:
        raise
    except Exception as error:
        from eltkit.project.jinja import places

        trail = places(sys.exc_info()[2])
        here = next((found for found in reversed(trail) if found.path == place.path), place)
        inner = [found for found in trail if found.path != place.path and not found.path.startswith("<")]
        message = "a macro calls itself without end." if isinstance(error, RecursionError) else str(error)
        message = getattr(names, "put_off", None) or message
        if unknown := re.fullmatch(r"'(\w+)' is undefined", message):
            advice = suggest(unknown[1], names) + getattr(names, "advice", "")
            advice = advice or " If it is meant as text, put it in quotes."
            message = f'there is no macro, variable or package "{unknown[1]}".{advice}'
        raise ProjectError(message + (f" (in {inner[-1]})" if inner else ""), here) from None
