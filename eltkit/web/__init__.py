"""The browser interface: requests in, pages out. What they do is in `flow`."""
