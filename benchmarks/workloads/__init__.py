"""Each module has a list `WORKLOADS`."""
