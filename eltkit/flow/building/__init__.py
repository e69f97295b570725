"""Building models and testing them."""
