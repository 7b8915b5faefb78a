"""SAGE, the score-aware gradient estimator: for any model (docs/papers.md), and for a pool."""

from admctl.learning.papers.sage.estimator import (
    DEFAULT_SCHEDULE,
    Batch,
    Schedule,
    System,
    ascend,
    gradient,
)

__all__ = ["DEFAULT_SCHEDULE", "Batch", "Schedule", "System", "ascend", "gradient"]
