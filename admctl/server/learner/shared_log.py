"""Memory for a decision log that the learner's process can map too."""

import mmap
import os
import tempfile
import weakref


class SharedBuffer(mmap.mmap):
    descriptor: int


def shared_buffer(size: int) -> mmap.mmap:
    """Zeroed anonymous memory, which is freed when the last process unmaps it."""
    descriptor = _nameless_file()
    try:
        os.ftruncate(descriptor, size)
        buffer = SharedBuffer(descriptor, size)
    except OSError:
        # A limit on file size counts them as a file. That may stop learning, but not decisions.
        os.close(descriptor)
        return mmap.mmap(-1, size)
    buffer.descriptor = descriptor
    weakref.finalize(buffer, os.close, descriptor)
    return buffer


def _nameless_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("admctl-log")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
