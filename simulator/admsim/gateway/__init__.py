"""A simulated gateway in a closed loop with a real engine."""
