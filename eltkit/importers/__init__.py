"""Older tools' configuration in; rows of rules.csv, controlfiles and hooks out. Nothing here writes a file."""
