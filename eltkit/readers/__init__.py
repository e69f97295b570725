"""Readers turn a file into Arrow batches of records. `base` has the interface, and `choice` picks a file's reader.

The formats are `delimited`, `fixed`, `excel`, `parquet`, `json`, `xml`, `yaml` and `apache_log`. The other modules are
what they share.
"""
