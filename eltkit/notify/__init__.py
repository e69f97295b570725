"""Alerts and replies, from the outbox to their receivers."""
