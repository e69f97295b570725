"""The DuckDB connection, its tables, and the bookkeeping that is committed with them."""
