"""Models of a pool under Poisson arrivals and exponential holds. Start at `solver.model_of`."""
