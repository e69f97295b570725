"""The templates that shape replies and outgoing messages: Jinja, or an XSLT stylesheet."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eltkit import plugins
from eltkit.errors import EltkitError, ProjectError, SourceLocation
from eltkit.project.text import read_text

_TYPES = {"json": "application/json", "xml": "application/xml", "html": "text/html", "csv": "text/csv"}
_FORMULA = re.compile(r"^(?=[=@\t\r]|[+-](?![0-9.]+$))")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Shape:
    """A compiled template for a reply or a message. `render` takes a root name and fields, and raises EltkitError."""

    extension: str
    render: Callable[[str, Mapping[str, Any]], str]
    charset: str = "utf-8"

    @property
    def media_type(self) -> str:
        return _TYPES.get(self.extension, "text/plain")


def read_shape(name: str | None, root: Path, place: SourceLocation, *, exact: bool = False) -> Shape:
    """Compile the template `name`, or with none give JSON. If `exact`, a value that would be changed is refused."""
    if not name:
        return Shape("json", lambda _, fields: json.dumps(fields, ensure_ascii=False, default=str) + "\n")
    if not (root / name).is_file():
        raise ProjectError(f"there is no template {name}. Give its path from the project's root.", place)
    if name.lower().endswith((".xsl", ".xslt")):
        return _stylesheet(name, root, exact)
    extension = Path(re.sub(r"\.(j2|jinja2?)$", "", name.lower())).suffix[1:] or "txt"
    return _jinja(name, read_text(root / name, root), extension, exact)


def _swapped(pattern: re.Pattern[str], new: str, text: str, exact: bool) -> str:
    if exact and pattern.search(text):
        raise EltkitError(
            f"this kind of document can't hold {text[:80]!r} as it is. Change it in a model, or send JSON."
        )
    return pattern.sub(new, text)


def _jinja(name: str, text: str, extension: str, exact: bool) -> Shape:
    """Values are escaped for the kind of document, so that no supplier's text can change its structure."""
    from jinja2 import StrictUndefined, Template, Undefined
    from jinja2.sandbox import SandboxedEnvironment

    from eltkit.project.jinja import blaming

    def finalize(value: Any) -> Any:
        if isinstance(value, Undefined) or hasattr(value, "__html__"):
            return value
        if extension == "json":
            text = json.dumps(value, ensure_ascii=False, default=str)
            return text[1:-1] if text.startswith('"') else text
        text = "" if value is None else _swapped(_NOT_IN_XML, "\ufffd", str(value), exact)
        if extension == "csv" and isinstance(value, str):
            text = _swapped(_FORMULA, "'", text, exact)
            return '"' + text.replace('"', '""') + '"' if re.search('[",;\r\n]', text) else text
        return text

    markup = extension in ("xml", "html")
    sandbox = SandboxedEnvironment(
        undefined=StrictUndefined, autoescape=markup, finalize=finalize, keep_trailing_newline=True
    )
    with blaming(name):
        template = Template.from_code(sandbox, sandbox.compile(text, name, name), sandbox.globals)

    def render(whole: str, fields: Mapping[str, Any]) -> str:
        try:
            with blaming(name):
                return template.render({whole: fields, **fields})
        except ProjectError as error:
            raise EltkitError(str(error)) from None

    return Shape(extension, render)


def _stylesheet(name: str, root: Path, exact: bool) -> Shape:
    with plugins.extras():
        from lxml import etree

    try:
        sheet = etree.fromstring((root / name).read_bytes(), etree.XMLParser(resolve_entities=False))
        transform = etree.XSLT(sheet, access_control=etree.XSLTAccessControl.DENY_ALL)  # type: ignore[attr-defined]
    except etree.LxmlError as error:
        raise ProjectError(f"not a valid XSLT 1.0 stylesheet: {error}", SourceLocation(name)) from None
    output = sheet.find("{http://www.w3.org/1999/XSL/Transform}output")
    declared: Any = {} if output is None else output.attrib
    charset = str(declared.get("encoding", "utf-8"))

    def element(tag: str, value: Any) -> Any:
        made = etree.Element(re.sub(r"^(?![^\W\d])|[^\w.-]", "_", tag, flags=re.ASCII))
        if isinstance(value, Mapping):
            made.extend(element(str(key), item) for key, item in value.items() if item is not None)
        elif isinstance(value, list):
            made.extend(element(tag.removesuffix("s") if tag.endswith("s") else "item", item) for item in value)
        elif value is not None:
            text = str(value).lower() if isinstance(value, bool) else str(value)
            made.text = _swapped(_NOT_IN_XML, "\ufffd", text, exact)
        return made

    def render(whole: str, fields: Mapping[str, Any]) -> str:
        try:
            return bytes(transform(element(whole, fields))).decode(charset)
        except etree.LxmlError as error:
            raise EltkitError(f"the stylesheet failed: {error}", SourceLocation(name)) from None

    return Shape({"text": "txt", "html": "html"}.get(str(declared.get("method")), "xml"), render, charset)
