"""Recorded traffic: CSV, JSON or Parquet, plain or as collectors and gateways write it."""

from admsim.traces.columns import Stated
from admsim.traces.files import TraceError
from admsim.traces.reader import Classing, Survey, Trace, read_trace

__all__ = ["Classing", "Stated", "Survey", "Trace", "TraceError", "read_trace"]
