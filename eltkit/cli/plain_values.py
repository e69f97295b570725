"""Converting the command line's plain texts and paths without pydantic.

Typer checks every value with pydantic, a default too, and importing that takes a tenth of a short command's time.
"""

from pathlib import Path
from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperOption


class PlainCommand(TyperCommand):
    """A command that leaves to typer only the values that could be refused."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        convert_plainly(self.get_params(ctx))
        return super().parse_args(ctx, args)


def convert_plainly(parameters: list[Any]) -> None:
    for parameter in parameters:
        parameter.get_runtime_param = _Converter(parameter).itself


class _Converter:
    """Stands in for typer's converter of one parameter, and calls on that for a number, a choice or a checked path."""

    def __init__(self, parameter: TyperOption | TyperArgument) -> None:
        self._typers, self._type = parameter.get_runtime_param, parameter.type_descriptor

    def itself(self) -> "_Converter":
        return self

    def coerce(self, value: Any, param: Any, ctx: Any) -> Any:
        if value is None:
            return None
        if not self._takes_anything():
            return self._typers().coerce(value, param=param, ctx=ctx)
        if self._type.is_variadic:
            return self._type.annotation(map(self._type.item_type, value))
        return self._type.item_type(value)

    def _takes_anything(self) -> bool:
        kind, info = self._type.item_type, self._type.parameter_info
        checks_path = info.exists or info.readable or info.writable or not (info.file_okay and info.dir_okay)
        is_plain = (kind is str and not self._type.is_path) or (kind is Path and not (checks_path or info.resolve_path))
        return is_plain and (info.parser, info.pattern, info.min_length, info.max_length) == (None,) * 4
