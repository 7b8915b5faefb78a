"""What the log says of the traffic: rates, durations, and the flows themselves."""
