"""The exact model of a pool under Poisson arrivals and exponential holds."""
