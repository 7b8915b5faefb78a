"""A slice of the decision log in, a policy out. Nothing here has I/O, a clock or a thread."""
