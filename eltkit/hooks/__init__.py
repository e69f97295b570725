"""Running the project's own SQL and scripts."""
