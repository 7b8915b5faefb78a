"""Daemons that wait to take over: from another on this host, or from a cluster's leader."""
