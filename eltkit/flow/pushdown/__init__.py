"""Models with `runs_on='target'`: their SQL, their inputs, their tests and their rows."""
