"""Independent runs on every core. The kernels let go of the GIL, so threads will do."""

import os
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager

_MOST_THREADS = 8  # each holds a run in memory


@contextmanager
def every_core() -> Iterator[Executor]:
    """Work that has not begun is dropped on the way out, so that Ctrl-C is prompt."""
    threads = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))
    try:
        yield threads
    finally:
        threads.shutdown(cancel_futures=True)
