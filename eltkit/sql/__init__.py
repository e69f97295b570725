"""Builders of SQL text from specs, and in `analysis` the reading of users' SQL. Nothing here reads or writes a table.

Working columns start with `#`, which keeps them apart from a user's own.
"""
