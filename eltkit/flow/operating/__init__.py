"""Running unattended: what is due, and what is owed after a run."""
