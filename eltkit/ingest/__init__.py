"""The first stage: fetching input, and finding the files that are whole."""
