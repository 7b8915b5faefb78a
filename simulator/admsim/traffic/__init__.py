"""Made-up traffic: how it is described, and the flows that are drawn from that."""
