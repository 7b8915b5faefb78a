"""How many slots a pool needs to keep its blocking targets."""
