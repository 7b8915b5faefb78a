"""The papers' rivals and experiments."""
