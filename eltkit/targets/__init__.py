"""One module per destination, behind one small protocol."""
