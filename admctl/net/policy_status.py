"""A policy as GetStatus carries it: written by the daemon, and read back by the simulator."""

from collections.abc import Sequence

from admctl.core.policy import Policy
from admctl.v1.admission_pb2 import GetStatusResponse


def write_policy(status: GetStatusResponse, policy: Policy) -> None:
    """Add what the status's whole limits leave out. Its classes must be there already."""
    status.learner.softness = policy.softness
    for each, limit in zip(status.classes, policy.limits, strict=True):
        each.soft_limit = limit


def read_policy(status: GetStatusResponse, class_names: Sequence[str]) -> Policy:
    """With its limits in the order of `class_names`."""
    softness = status.learner.softness
    limits = {each.name: each.soft_limit if softness else each.limit for each in status.classes}
    return Policy(tuple(limits.get(name, 0) for name in class_names), softness)
