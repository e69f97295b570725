"""Getting input into a local folder, and knowing when it is complete."""
