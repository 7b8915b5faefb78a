"""What is timed. Each part has `measure(scale)`, which yields figures."""
