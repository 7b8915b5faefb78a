"""A choice that the compiler may not turn into a branch."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import intrinsic


def _choose(_typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        chosen = builder.select(*arguments)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), emit


choose: Callable[[bool, int, int], int] = intrinsic(_choose)
