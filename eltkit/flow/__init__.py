"""The only code that orders steps and opens transactions. It never names a format or a target."""
