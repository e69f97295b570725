"""What the lake and file targets share: a place for files, a cursor beside them, and an order of work."""
