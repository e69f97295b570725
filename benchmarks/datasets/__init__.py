"""The kinds of data that the benchmarks run on. Each has nine fields, and 72,000 rows a day."""

from benchmarks.datasets.dataset import ROWS_A_DAY, DataSet, Field, cached, written
from benchmarks.datasets.kinds import orders, prices, sensors

KINDS = {data.name: data for data in (prices, orders, sensors)}

__all__ = ["KINDS", "ROWS_A_DAY", "DataSet", "Field", "cached", "orders", "prices", "sensors", "written"]
