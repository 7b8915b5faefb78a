"""The daemon as a process: its settings, its start, its reloads and its stop."""
