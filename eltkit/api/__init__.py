"""One module for each function that `eltkit` exports."""
