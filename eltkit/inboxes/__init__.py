"""Inboxes are where files come from: folders, servers, queues and databases. `folders` archives files afterwards."""
