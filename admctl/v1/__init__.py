"""The gRPC messages and stubs. Generated: edit proto/, then run `python proto/generate.py`."""
