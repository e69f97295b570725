"""Specs in, SQL out. Nothing here touches a database.

Working columns start with `#`, which keeps them apart from a user's own.
"""
