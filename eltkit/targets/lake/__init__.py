"""A data lake: partitioned Parquet, on local disk or S3."""

from eltkit.targets.lake.target import LakeTarget

__all__ = ["LakeTarget"]
