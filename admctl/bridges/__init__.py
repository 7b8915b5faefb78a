"""Adapters that put stock gateways under admission control."""
