"""The traffic simulator that drives admctl."""
