"""The simulated gateway against a running daemon."""
