"""Admission control for a Linux router: NFQUEUE brings the arrivals, conntrack the departures."""
