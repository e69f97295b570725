"""An example plugin for eltkit."""
