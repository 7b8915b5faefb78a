"""Arrays that grow without being copied, and take memory only where they have been written."""

import mmap
from contextlib import suppress
from typing import Any

import numpy as np

from admctl.core.jit import Array

_WORTH_HUGE_PAGES = 4 << 20


class GrowingArray:
    """Zeroed records. Growing remaps the pages; it copies only where that cannot be done: while
    some view of them is alive, or on a system other than Linux.
    """

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._dtype = dtype
        self._pages = _zeroed(dtype.itemsize)

    def view(self) -> Array:
        return np.frombuffer(self._pages, self._dtype)

    def clear(self) -> None:
        self._pages = _zeroed(len(self._pages))

    def grow(self, length: int) -> None:
        size = length * self._dtype.itemsize
        try:
            self._pages.resize(size)
        except (BufferError, SystemError):
            old, self._pages = self._pages, _zeroed(size)
            self._pages.write(old)
        _prefer_huge_pages(self._pages)


def sparse_zeros(length: int, dtype: np.dtype[Any]) -> Array:
    """Of a fixed length. `np.zeros` may take all the memory at once, or a huge page at a time."""
    return np.frombuffer(mmap.mmap(-1, length * dtype.itemsize, mmap.MAP_PRIVATE), dtype)


def _zeroed(size: int) -> mmap.mmap:
    pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    _prefer_huge_pages(pages)
    return pages


def _prefer_huge_pages(pages: mmap.mmap) -> None:
    if len(pages) >= _WORTH_HUGE_PAGES:
        with suppress(AttributeError, OSError):
            pages.madvise(mmap.MADV_HUGEPAGE)
