"""Example scenario files."""
