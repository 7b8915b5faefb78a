"""SAGE's estimate against finite differences of the exact reward."""

from typing import NamedTuple

import numpy as np

from admctl.core.jit import Array
from admctl.core.wording import percent
from admctl.learning.papers import sage
from admsim.papers.dispatch.exact import finite_differences
from admsim.papers.dispatch.system import Dispatcher, Example, admission, balancing
from admsim.papers.experiments.report import Effort, Panel, PaperClaim, Report, line

_BATCH = 50_000
_TOLERANCE = 0.05
_EXAMPLES = {
    "M/M/1, λ 0.7, k 0": admission(0.7, 0),
    "M/M/1, λ 1.4, k 3": admission(1.4, 3),
    "4 servers, load 0.7, cost 0": balancing(4, 2, 0.7, 0),
    "20 servers, load 1.4, cost 0.1": balancing(20, 2, 1.4, 0.1),
}


class _Summary(NamedTuple):
    """What is kept of a batch."""

    estimate: Array
    mean_features: Array  # times the Jacobian, so one for each parameter
    mean_reward: float


def run(effort: Effort) -> Report:
    batches = np.arange(1, effort.pick(20, 2) + 1)
    lines, pooled = [], []
    for name, example in effort.track(list(_EXAMPLES.items())):
        theta = np.random.default_rng(0).uniform(-1.5, -0.5, example.parameters)
        true = finite_differences(example, theta)
        runs = [_summaries(example, theta, len(batches), seed) for seed in effort.seeds]
        errors = [[_error(run[:count], true) for count in batches] for run in runs]
        lines.append(line(name, batches * _BATCH, errors))
        pooled.append(_error([summary for run in runs for summary in run], true))
    each_seed, in_all = len(batches) * _BATCH, len(batches) * _BATCH * len(effort.seeds)
    claim = PaperClaim(
        f"SAGE's estimate is within {_TOLERANCE:.0%} of finite differences, on both examples",
        max(pooled) < _TOLERANCE,
        f"at worst {percent(max(pooled))}, from {in_all:,} decisions",
    )
    return Report(
        "How far SAGE's estimate is from central differences of the exact reward, relative to "
        f"their length, at a random θ: medians of {len(effort.seeds)} seeds, then all together.",
        ["case", f"{_BATCH:,} decisions", f"{each_seed:,}", f"{in_all:,}"],
        [
            [each.label, *map(percent, (each.y[0], each.y[-1], error))]
            for each, error in zip(lines, pooled, strict=True)
        ],
        [Panel("", "decisions", "relative error", lines, log_x=True, log_y=True)],
        [claim],
    )


def _summaries(example: Example, theta: Array, batches: int, seed: int) -> list[_Summary]:
    system = Dispatcher(example, seed)
    jacobian = system.log_load_jacobian(theta)
    system.run(theta, _BATCH)  # so that the queues no longer remember starting empty
    runs = (system.run(theta, _BATCH) for _ in range(batches))
    return [
        _Summary(
            sage.gradient(run, jacobian), run.features.mean(axis=0) @ jacobian, run.rewards.mean()
        )
        for run in runs
    ]


def _error(summaries: list[_Summary], true: Array) -> float:
    """Of the batches taken as one: the covariance within them, plus that between their means."""
    within, features, rewards = map(np.array, zip(*summaries, strict=True))
    between = sage.gradient(sage.Batch(features, rewards, 0 * features), np.eye(len(true)))
    return float(np.linalg.norm(within.mean(axis=0) + between - true) / np.linalg.norm(true))
