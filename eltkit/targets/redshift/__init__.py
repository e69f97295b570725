"""Amazon Redshift, by psycopg, with rows staged on S3 as Parquet."""

from eltkit.targets.redshift.target import RedshiftTarget

__all__ = ["RedshiftTarget"]
