"""Running hooks: in the engine, in a target, and as scripts."""
