"""The same flows under other limits: the one scan, and the ascent that reads signs from it."""
