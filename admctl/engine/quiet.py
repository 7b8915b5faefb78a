"""Notices, to the very flow, when a pool has been mostly empty for a while or is busy again.

A pool is busy when a flow asks for a slot at `busy_occupancy` or more, and quiet once it has not
been for `quiet_after_us`. Kernels stop before the request at which that changes, so that the
pool's owner can change the limits first.
"""

from admctl.jit import Record, plain_or_inline


@plain_or_inline
def turns(pool: Record) -> bool:
    """Whether the pool is no longer as `quiet` says. The answer is also left in `turned`."""
    if pool["occupancy"] >= pool["busy_occupancy"]:
        pool["busy_at_us"] = pool["now_us"]
    is_quiet = pool["now_us"] - pool["busy_at_us"] >= pool["quiet_after_us"]
    pool["turned"] = is_quiet != pool["quiet"]
    return is_quiet != pool["quiet"]
