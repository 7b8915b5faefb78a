"""Admission control for gateways that fill up."""
