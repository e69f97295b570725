"""Analysis of the SQL that users write.

`tokens` and `dependencies` use DuckDB's own tokenizer and parser, and serve every run. The other modules use sqlglot,
which is slow to import, so callers import them only when they have work for them.
"""
