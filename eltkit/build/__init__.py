"""The third stage: planning, building and testing models."""
