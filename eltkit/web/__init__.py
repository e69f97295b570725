"""The browser interface: a Flask site that shows the history, and edits failed files and feeds."""
