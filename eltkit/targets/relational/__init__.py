"""What the SQL databases share: one way to define tables, write rows and move cursors."""
