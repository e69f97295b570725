"""Readers, inboxes and targets, found through entry points and imported on first use."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from eltkit.errors import MachineError, ProjectError, SourceLocation, suggest
from eltkit.pandas_import import reveal_pandas

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

_EXTRAS = {
    "boto3": "s3",
    "botocore": "s3",
    "cryptography": "decrypt",
    "flask": "ui",
    "google": "gsheet",
    "markdown_it": "ui",
    "grpc": "spark",
    "lxml": "xml",
    "numpy": "functions",
    "oracledb": "oracle",
    "pandas": "spark",
    "paramiko": "sftp",
    "psycopg": "redshift",
    "py4j": "spark",
    "pymysql": "mysql",
    "pyspark": "spark",
    "python_calamine": "excel",
    "sqlalchemy": "sqlalchemy",
    "stomp": "stomp",
    "stream_unzip": "decrypt",
    "stream_zip": "decrypt",
    "waitress": "ui",
    "xlsxwriter": "excel",
}


@cache
def available(kind: str) -> "dict[str, EntryPoint]":
    """The installed plugins of a kind (`readers`, `inboxes` or `targets`), by name."""
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group=f"eltkit.{kind}")}


def require(kind: str, name: str, place: SourceLocation | None = None) -> None:
    if name not in available(kind):
        raise ProjectError(f'"{name}" is not among the installed {kind}.{suggest(name, available(kind))}', place)


@cache
def load(kind: str, name: str) -> Any:
    require(kind, name)
    point = available(kind)[name]
    if not point.module.startswith("eltkit."):
        reveal_pandas()
    with extras():
        return point.load()


@contextmanager
def extras() -> Iterator[None]:
    """Around an import of an optional library: if it is missing, say how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        if not (extra := _EXTRAS.get((error.name or "").partition(".")[0])):
            raise
        raise MachineError(f"this needs {error.name}, which is not installed: pip install 'eltkit[{extra}]'") from None


@dataclass(frozen=True)
class Capabilities:
    """What a kind of target can do beyond taking tables. Its class declares them as `capabilities`, if it has any."""

    # Whether a feed's inbox can be a URL with this type as its scheme, and the setting that the URL's path gives.
    is_source: bool = False
    url_path_setting: str = "dbname"
    # Whether models can be pushed down to it, or written in its own SQL.
    runs_models: bool = False
    # What a model's `dialect` calls that SQL, if not by the target's type.
    dialect: str | None = None
    # Whether it can be sent a whole table again without its readers getting any row twice.
    matches_rows: bool = True


def capabilities(target: object) -> Capabilities:
    """Those of a target, or of its class."""
    return getattr(target, "capabilities", Capabilities())
