import os

# The matrices here are tiny, and BLAS's spinning threads would starve the daemons under test.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
