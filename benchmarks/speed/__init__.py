"""admctl timed beside what people use instead. Run `python -m benchmarks.speed --help`."""
