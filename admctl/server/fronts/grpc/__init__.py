"""The method table over gRPC: on our own thin layer, and on grpcio as the reference."""
