"""What both ends of a call share: addresses, TLS, gRPC framing and messages as JSON."""
