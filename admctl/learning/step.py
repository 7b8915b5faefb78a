"""What a learner hands back. It is plain data, so it can cross a pipe or be stored."""

from msgspec import Struct

from admctl.core.policy import Policy
from admctl.learning.iga.memory import Memory


class Episodes(Struct, frozen=True, tag="episodes"):
    """What the papers' learners remember."""

    log_end: int  # where the present episode began
    moves: tuple[int, ...] = ()  # the window estimator's last ones
    batches: int = 0  # SAGE's so far
    mean_squares: tuple[float, ...] = ()  # of its gradients


class Step(Struct, frozen=True):
    policy: Policy
    reason: str  # why the limits are what they are, in plain words
    wait_arrivals: int = 8  # until another step is worth taking
    arrival_rates: tuple[float, ...] = ()  # estimates by class, per second; empty if none
    mean_holds: tuple[float, ...] = ()  # the same, in seconds
    gain: float | None = None  # estimated reward over sharing all slots: 0.25 is a quarter more
    memory: Memory | Episodes | None = None  # for the next step
    eager_arrivals: int = 0  # if not 0, replaces `wait_arrivals` for a learner with its own process
    notes: tuple[str, ...] = ()  # what the operator should put right, a sentence each
    slots_needed: int = 0  # about the least capacity to meet every target; 0 unless one is missed
    hold_seconds: float = 0.0  # of the flows that the limits were learnt from; 0 if not learnt
    ended_holds: tuple[float, ...] = ()  # the same by class; empty if not known
