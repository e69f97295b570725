"""The sandboxed Jinja that models and settings are rendered in."""

import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, lru_cache
from types import TracebackType
from typing import Any, NoReturn

import jinja2
from jinja2 import ChainableUndefined, FileSystemBytecodeCache, Template, TemplateSyntaxError, Undefined, nodes
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context, Macro
from jinja2.sandbox import SandboxedEnvironment

from eltkit.errors import EltkitError, ProjectError, SourceLocation, suggest
from eltkit.project.dbt.objects import Package, Relation, call_macro

# The names of the rendering that is under way.
_NAMES: ContextVar[object] = ContextVar("names", default=None)


class _Unset(Undefined):
    """An undefined name. As in dbt, a condition may test it. Unlike in dbt, it never turns into empty SQL."""

    __slots__ = ()
    __str__ = __iter__ = __len__ = __contains__ = Undefined._fail_with_undefined_error


class _Awaited(ChainableUndefined):
    """A part of what the engine will give. It is empty in the first pass, which just looks for refs and config."""

    __slots__ = ()

    def _same(self, *_: object, **__: object) -> "_Awaited":
        return self

    __call__ = __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _same  # type: ignore[assignment]


class _Sandbox(SandboxedEnvironment):
    """Jinja's sandbox, in which a macro may end with dbt's `return()`."""

    def call(self, context: Context, called: Any, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(called, Macro):
            return call_macro(super().call, context, called, *args, **kwargs)
        return super().call(context, called, *args, **kwargs)

    def getattr(self, obj: Any, attribute: str) -> Any:
        return self._unless_missing(super().getattr(obj, attribute), obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        return self._unless_missing(super().getitem(obj, argument), obj, argument)

    def _unless_missing(self, found: Any, owner: object, key: object) -> Any:
        if not isinstance(found, Undefined) or found._undefined_exception is SecurityError:
            return found
        if isinstance(owner, Package):
            return self.undefined(owner._lack_of(str(key)))
        return _Awaited() if getattr(_NAMES.get(), "awaits_engine", False) else found


@cache
def environment(lenient: bool = False) -> SandboxedEnvironment:
    extensions = ["jinja2.ext.do", "jinja2.ext.loopcontrols"]
    sandbox = _Sandbox(undefined=Undefined if lenient else _Unset, extensions=extensions, keep_trailing_newline=True)
    # In dbt these mark a setting's type. Here each setting is parsed by its own rule.
    sandbox.filters.update(dict.fromkeys(("as_text", "as_number", "as_bool", "as_native"), lambda value: value))
    sandbox.filters["is_list"] = lambda value: isinstance(value, list)
    sandbox.filters["set_later"] = lambda value: _Awaited() if isinstance(value, Undefined) else value
    sandbox.filters["unknown"] = _unknown_filter
    # A relation is a mapping in dbt, and packages check that.
    sandbox.tests["mapping"] = lambda value: isinstance(value, Mapping | Relation)
    return sandbox


def _allow_set_later(tree: nodes.Template) -> nodes.Template:
    """A name that is set only under `if execute` is empty in the first pass, which just looks for refs and config."""
    for block in list(tree.find_all(nodes.If)):
        if any(name.name == "execute" for name in nodes.Output([block.test]).find_all(nodes.Name)):
            later = [
                nodes.Assign(
                    nodes.Name(name, "store"), nodes.Filter(nodes.Name(name, "load"), "set_later", [], [], None, None)
                )
                for name in sorted({name.name for name in block.find_all(nodes.Name) if name.ctx == "store"})
            ]
            first_pass = nodes.If(nodes.Not(nodes.Name("execute", "load")), later, [], [])
            block.else_.append(first_pass.set_lineno(block.lineno).set_environment(environment()))
    return tree


def _put_off_unknown_filters(tree: nodes.Template) -> None:
    """As in dbt, a macro with a filter that does not exist fails only when it is called."""
    for used in (used for used in tree.find_all(nodes.Filter) if used.name not in environment().filters):
        used.name, used.args, used.kwargs = "unknown", [nodes.Const(used.name, lineno=used.lineno)], []


def _unknown_filter(value: object, name: str) -> NoReturn:
    raise ValueError(f'there is no filter "{name}".{suggest(name, environment().filters)}')


# Many models may have one hook, and a feed's hook is rendered for each of its files.
@lru_cache(maxsize=256)
def compile_template(source: str, place: SourceLocation, *, lenient: bool = False, prefix: str = "") -> Template:
    """Compile Jinja source. `place` is a whole file, whose bytecode is cached, or the line of a setting.

    `prefix` is put before the name of each outermost macro.
    """
    sandbox, bucket = environment(lenient), None
    with suppress(OSError, RuntimeError):
        if not place.line:
            # Jinja keeps this in a private temporary folder, and checks each entry against the source's hash.
            store = FileSystemBytecodeCache(pattern=f"eltkit-{jinja2.__version__}-%s")
            bucket = store.get_bucket(sandbox, place.path, prefix or None, source)
    if not (code := bucket and bucket.code):
        try:
            tree = _allow_set_later(sandbox.parse(source))
            for macro in (node for node in tree.body if isinstance(node, nodes.Macro)):
                macro.name = prefix + macro.name
            if prefix:
                _put_off_unknown_filters(tree)
            code = sandbox.compile(tree, None if place.line else place.path, place.path)
        except TemplateSyntaxError as error:
            raise ProjectError(
                f"Jinja: {error.message}", SourceLocation(place.path, place.line or error.lineno)
            ) from None
        except (RecursionError, SyntaxError):
            raise ProjectError("Jinja: blocks are nested too deeply, or break is outside a loop.", place) from None
        if bucket:
            bucket.code = code
            with suppress(OSError):
                store.set_bucket(bucket)
    return Template.from_code(sandbox, code, {})


def run(template: Template, names: Any) -> tuple[str, Mapping[str, Any]]:
    """The text, and the macros that the template defines. `names` is asked only for those that are used."""
    context, before = template.new_context(names, shared=True), _NAMES.set(names)
    try:
        return "".join(template.root_render_func(context)), context.vars
    finally:
        _NAMES.reset(before)


def parameters(source: str, macro: str) -> dict[str, Any]:
    """The parameters of one of the library's macros, with their defaults. One that has none is undefined."""
    found = next(node for node in environment().parse(source).find_all(nodes.Macro) if node.name == macro)
    required = [_Unset(f"{macro} needs the argument {argument.name}.") for argument in found.args]
    defaults = required[: len(required) - len(found.defaults)] + [default.as_const() for default in found.defaults]
    return {argument.name: default for argument, default in zip(found.args, defaults, strict=True)}


def builtin(name: str, *, like_dbt: bool) -> Any:
    """Jinja's own function of that name. It has no `null`, but dbt projects write that for nothing, and mean it."""
    return Undefined(name=name) if like_dbt and name == "null" else environment().globals.get(name)


def places(trace: TracebackType | None) -> list[SourceLocation]:
    """The lines of the files that an error passed through, outermost first."""
    frames = ((frame.f_globals.get("__jinja_template__"), line) for frame, line in traceback.walk_tb(trace))
    return [
        SourceLocation(found.name, found.get_corresponding_lineno(line))
        for found, line in frames
        if found and found.name
    ]


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Turn whatever Jinja's own `compile` or `render` raises into an error at the template's line."""
    try:
        yield
    except EltkitError:
        raise
    except TemplateSyntaxError as error:
        raise ProjectError(f"Jinja: {error.message}", SourceLocation(path, error.lineno)) from None
    except Exception as error:
        lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == path]
        raise ProjectError(str(error), SourceLocation(path, lines[-1] if lines else None)) from None


def render_setting(text: str, context: Mapping[str, Any], place: SourceLocation) -> str:
    try:
        return environment().from_string(text).render(context)
    except TemplateSyntaxError:
        # Jinja's message quotes the text, which may be a password.
        raise ProjectError("the value holds {{ or {% but is not valid Jinja.", place) from None
    except Exception as error:
        raise ProjectError(str(error), place) from None
