"""Recorded traffic: CSV, JSON or Parquet, plain or as nfdump, pmacct and Zeek write it."""

from admsim.traces.files import TraceError
from admsim.traces.reader import Trace, read_trace

__all__ = ["Trace", "TraceError", "read_trace"]
