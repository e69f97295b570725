"""Building models inside a target. It uses both the build and the publish stage."""
