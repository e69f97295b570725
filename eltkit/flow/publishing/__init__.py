"""Sending targets what they lack."""
