"""A file in, records out: one module per format."""
