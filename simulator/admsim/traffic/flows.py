"""Flows as parallel arrays: what generators and trace readers make, and runs consume."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from admctl.core.jit import Array

# About 30,000 years: the latest start and the longest hold. Their sum fits an event's time.
MAX_US = 10**18 - 1

_CHUNKS_AHEAD = 4


@dataclass(frozen=True)
class Flows:
    """In order of arrival, with times from 0 to `MAX_US`."""

    start_us: NDArray[np.int64]
    hold_us: NDArray[np.int64]  # in a queue, the service time
    position: NDArray[np.uint8]  # where the flow's class is listed, from 0
    size: NDArray[np.uint32] | None = None  # in slots; 0, or no array, is the class's own
    source: NDArray[np.uint64] | None = None  # any number for each; 0, or no array, is no source

    def __len__(self) -> int:
        return len(self.start_us)

    def __getitem__(self, part: slice | NDArray[np.intp] | NDArray[np.bool_]) -> "Flows":
        size = None if self.size is None else self.size[part]
        source = None if self.source is None else self.source[part]
        return Flows(self.start_us[part], self.hold_us[part], self.position[part], size, source)

    @property
    def has_sizes(self) -> bool:
        """Whether any flow asks for more than one slot, whatever its class's size."""
        return self.size is not None and bool((self.size > 1).any())

    def slots(self, class_sizes: Sequence[int]) -> NDArray[np.uint32]:
        """How many slots each flow takes."""
        usual = np.array(class_sizes, np.uint32)[self.position]
        return usual if self.size is None else np.where(self.size, self.size, usual)

    def chunks(self, size: int) -> Iterator["Flows"]:
        return (self[start : start + size] for start in range(0, len(self), size))


NO_FLOWS = Flows(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.uint8))


def joined(chunks: Iterable[Flows]) -> Flows:
    parts = [NO_FLOWS, *chunks]
    return Flows(
        np.concatenate([part.start_us for part in parts]),
        np.concatenate([part.hold_us for part in parts]),
        np.concatenate([part.position for part in parts]),
        _joined_column([part.size for part in parts], parts, np.uint32),
        _joined_column([part.source for part in parts], parts, np.uint64),
    )


def _joined_column(columns: list[Array | None], parts: list[Flows], kind: type) -> Array | None:
    if all(column is None for column in columns):
        return None
    return np.concatenate(
        [
            np.zeros(len(part), kind) if column is None else column
            for column, part in zip(columns, parts, strict=True)
        ]
    )


def first(count: int, chunks: Iterable[Flows]) -> Iterator[Flows]:
    """The chunks, cut short after so many flows."""
    for chunk in chunks:
        yield chunk[:count]
        count -= len(chunk)
        if count <= 0:
            return


def prefetched(chunks: Iterator[Flows]) -> Iterator[Flows]:
    """The same chunks, generated on another thread while the earlier ones are in use."""
    with ThreadPoolExecutor(1) as maker:
        coming = deque(maker.submit(next, chunks, None) for _ in range(_CHUNKS_AHEAD))
        while (chunk := coming.popleft().result()) is not None:
            coming.append(maker.submit(next, chunks, None))
            yield chunk
