"""The order of a run. Only this package calls one stage after another."""
