"""The daemon: one thread that owns the pools, and a child process that learns."""
