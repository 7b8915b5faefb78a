"""The default learner."""

from admctl.learning.iga_model import learn

__all__ = ["learn"]
