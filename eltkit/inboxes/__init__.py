"""Where files come from, one module per kind, and where they end up."""
