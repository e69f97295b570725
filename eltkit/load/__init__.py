"""The second stage: checking files, storing their rows, and archiving or failing them."""
