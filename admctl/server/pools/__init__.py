"""The pools in service, and the one way in to their engines."""
