"""A replay runs the same flows under other limits: the scan, the log's flows, and the ascent."""
