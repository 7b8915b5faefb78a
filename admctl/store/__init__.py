"""What survives a restart: each pool's flows, log and policy, in a journal of its own."""
