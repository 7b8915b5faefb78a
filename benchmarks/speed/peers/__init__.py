"""What admctl is timed against."""
