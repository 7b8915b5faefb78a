"""An engine with its learner. Start at `pool.Pool`."""
