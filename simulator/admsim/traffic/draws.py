"""Random numbers for kernels that cannot allocate: a counter-based generator."""

import numpy as np

from admctl.core.jit import Record, inline
from admctl.engine.table import uniform_from


def first_draw(seed: int) -> int:
    """Where a record's `draws` field starts."""
    return int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])


@inline
def uniform(source: Record) -> float:
    source.draws += np.uint64(1)
    return uniform_from(source.draws)
