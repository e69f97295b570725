"""The build stage: planning, building and testing models."""
