"""Events in, outcomes out. Nothing here has I/O, a clock or a thread."""
