"""Which stairway is best, by a queueing model or by a replay of known flows."""
