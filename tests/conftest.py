import gc
import os

# The matrices here are tiny, and BLAS's spinning threads would starve the daemons under test.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# As in the daemon: numba makes many objects and little garbage.
gc.set_threshold(10_000)

LONGEST = "test_there_are_never_two_leaders_and_always_one_again"


def pytest_collection_modifyitems(items):
    """Start the longest test first, or the other workers would sit idle while it ends."""
    items.sort(key=lambda item: item.name != LONGEST)
