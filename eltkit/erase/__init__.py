"""`forget`: erasing rows from tables, files, the run history and the engine file's bytes."""
