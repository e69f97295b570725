"""Importers turn an older tool's configuration into rows of rules.csv, controlfiles and hooks. None writes a file."""
