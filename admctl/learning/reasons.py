"""Why the limits are what they are, in plain words."""

from collections.abc import Sequence

from admctl.config import PoolConfig
from admctl.core.objective import Objective

_MOST_NAMED = 4


def describe_move(pool: PoolConfig, before: Sequence[float], after: Sequence[float]) -> str:
    """'Lowered web from 10 to 7 and raised bulk from 3 to 4', or 'Kept the limits'."""
    moves = [
        f"{'raised' if new > old else 'lowered'} {name} from {old:,.0f} to {new:,.0f}"
        for name, old, new in zip(pool.class_names, before, after, strict=True)
        if round(old) != round(new)
    ]
    if not moves:
        return "Kept the limits"
    if len(moves) > _MOST_NAMED:
        moves[_MOST_NAMED - 1 :] = [f"moved {len(moves) - _MOST_NAMED + 1} more"]
    text = " and ".join(filter(None, [", ".join(moves[:-1]), moves[-1]]))
    return text[0].upper() + text[1:]


def describe_gain(gain: float | None) -> str:
    """A clause to end a sentence with, or nothing where there is no gain to speak of."""
    return f", {gain:.1%} more than sharing all slots" if gain and gain >= 0.0005 else ""


def describe_targets(objective: Objective) -> str:
    return " within the targets" if objective.targeted else ""


def relative_gain(reward: float, shared_reward: float) -> float | None:
    return (reward - shared_reward) / abs(shared_reward) if shared_reward else None
