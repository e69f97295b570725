"""What Postgres, Redshift and Oracle share: one way to define tables, write rows and move cursors."""
