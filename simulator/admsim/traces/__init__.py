"""Recorded traffic: CSV, JSON or Parquet, plain or as collectors and gateways write it."""

from admsim.traces.columns import Stated
from admsim.traces.files import TraceError
from admsim.traces.reader import Trace, read_trace

__all__ = ["Stated", "Trace", "TraceError", "read_trace"]
