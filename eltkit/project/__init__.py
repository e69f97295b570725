"""Text in, frozen specs out, with file and line kept."""
