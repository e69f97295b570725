"""A Spark session, through Spark Connect or on a master. It starts with its first query."""

import logging
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from eltkit import plugins
from eltkit.errors import PassingError, TargetError
from eltkit.pandas_import import reveal_pandas
from eltkit.targets.spark.generator import quoted
from eltkit.targets.spark.settings import SEMANTICS

_CONDITION = re.compile(r"\[(?!TASK_WRITE_FAILED)[A-Z_]+(\.[A-Z_]+)?\] .*")
_LOST = re.compile("RETRIES_EXCEEDED|StatusCode.UNAVAILABLE|INVALID_HANDLE|SparkContext was shut down")
_NO_S3 = re.compile(r'No FileSystem for scheme "s3"|S3AFileSystem not found')
_CONNECT_RETRIES = 3


class Spark:
    """Runs SQL. Its methods raise PassingError if the session is lost, and the next call starts another."""

    def __init__(self, address: str, conf: Mapping[str, str], log: Path) -> None:
        self.address, self.conf, self.log = address, conf, log
        self._session: Any = None
        self._opened = ExitStack()

    def rows(self, sql: str) -> pa.Table:
        """A small result. Arrow keeps times as they are, where Python's values would be in the local zone."""
        with self._using() as session:
            return session.sql(sql).toArrow()

    def columns(self, sql: str) -> list[str]:
        with self._using() as session:
            return list(session.sql(sql).columns)

    def view(self, name: str, sql: str, columns: Sequence[str] = ()) -> str:
        """Give a query a name, which is SQL and is returned. `columns` renames its columns."""
        with self._using() as session:
            rows = session.sql(sql)
            (rows.toDF(*columns) if columns else rows).createOrReplaceTempView(name)
        return name

    def files(self, urls: Sequence[str], schema: str | None = None, base: str | None = None) -> str:
        """A view of Parquet files, until the next call. The folders below `base` give partition columns."""
        with self._using() as session:
            reader = session.read.schema(schema) if schema else session.read.option("mergeSchema", "true")
            reader = reader.option("basePath", _with_scheme(base)) if base else reader
            # Spark takes each path for a pattern.
            rows = reader.parquet(*(re.sub(r"[][{}*?\\]", r"\\\g<0>", _with_scheme(url)) for url in urls))
            rows.createOrReplaceTempView(name := quoted("#files"))
        return name

    def write(self, sql: str, url: str, *partition_by: str) -> None:
        with self._using() as session:
            session.sql(sql).write.partitionBy(*partition_by).parquet(_with_scheme(url), compression="snappy")

    def close(self) -> None:
        self._session = None
        self._opened.close()

    @contextmanager
    def _using(self) -> Iterator[Any]:
        reveal_pandas()
        with plugins.extras():
            from py4j.protocol import Py4JError, Py4JJavaError
            from pyspark.errors import PySparkException
        try:
            yield self._session or self._start()
        except (PySparkException, Py4JError, ConnectionError) as error:
            text = str(error)
            if _LOST.search(text) or not isinstance(error, PySparkException | Py4JJavaError):
                self.close()
                where = self.address.partition(";")[0].rstrip("/")
                raise PassingError(f"can't reach Spark at {where}.", whole_target=True) from None
            if _NO_S3.search(text):
                raise TargetError("Spark can't read s3:// paths. Give it hadoop-aws, as docs/spark.md shows.") from None
            # Another loader may have replaced the file since it was listed.
            kind = PassingError if "[FAILED_READ_FILE" in text else TargetError
            raise kind(f"Spark: {_brief(text)}") from None

    def _start(self) -> Any:
        from pyspark.logger import PySparkLogger

        for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
            # These would print each error again, with its Java stack.
            PySparkLogger.getLogger(name).disabled = True
        logging.getLogger("py4j").propagate = False
        logging.getLogger().addFilter(_is_not_from_py4j)
        # They are about its use of pandas, and about old settings that `SEMANTICS` leaves at their defaults.
        warnings.filterwarnings("ignore", module="pyspark")
        if self.address.startswith("sc://"):
            session = self._opened.enter_context(_connected(self.address, self.conf))
        else:
            from eltkit.targets.spark.driver import driver

            session = self._opened.enter_context(driver(self.address, self.conf, self.log))
        for key, value in SEMANTICS.items():
            session.conf.set(key, value)
        self._session = session
        return session


@contextmanager
def _connected(address: str, conf: Mapping[str, str]) -> Iterator[Any]:
    with plugins.extras():
        # PySpark would end the process if one were missing.
        import grpc  # noqa: F401
        import pandas  # noqa: F401
        from pyspark.sql.connect.client.retries import DefaultPolicy
        from pyspark.sql.connect.session import SparkSession

    session = SparkSession(address)
    try:
        # By default it waits for ten minutes. The build as a whole is retried.
        session.client.set_retry_policies([DefaultPolicy(max_retries=_CONNECT_RETRIES)])
        for key, value in conf.items():
            session.conf.set(key, value)
        yield session
    finally:
        session.client.set_retry_policies([DefaultPolicy(max_retries=0)])
        with suppress(Exception):
            session.stop()


def _is_not_from_py4j(record: logging.LogRecord) -> bool:
    """It gives the root logger a traceback for Ctrl-C and for a lost driver, both of which eltkit reports."""
    return Path(record.pathname).parent.name != "py4j"


def _with_scheme(url: str) -> str:
    """A cluster would look for a bare path in its own default file system, which is often HDFS."""
    return url if url.startswith("s3://") else f"file://{Path(url).absolute()}"


def _brief(error: str) -> str:
    """The cause, without the plan and the Java stack."""
    found = _CONDITION.search(error)
    lines = [line for line in error.splitlines() if line and not line.startswith("An error occurred while calling")]
    cause = found[0] if found else lines[0].lstrip(": ") if lines else "it gave no reason"
    return cause.partition(" SQLSTATE:")[0].partition(" Use `try_")[0].partition(" If necessary set")[0].strip()
