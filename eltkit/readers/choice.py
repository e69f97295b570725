"""Which reader a file gets."""

from eltkit import plugins
from eltkit.project.layout import Layout
from eltkit.project.routing import extension
from eltkit.readers.base import Reader
from eltkit.readers.content import Content

DEFAULT_FORMAT = "csv"


def reader_for(content: Content, layout: Layout) -> Reader:
    by_name = extension(content.path.name)
    format = layout.format or (by_name if by_name in plugins.available("readers") else DEFAULT_FORMAT)
    reader: Reader = plugins.load("readers", format)
    return reader
