"""SAGE's estimate against finite differences of the exact reward."""

import numpy as np

from admctl.jit import Array
from admctl.learning import sage
from admsim.dispatch.exact import finite_differences
from admsim.dispatch.system import Dispatcher, Example, admission, balancing
from admsim.experiments.report import Claim, Effort, Panel, Report, line, percent

_BATCH = 50_000
_TOLERANCE = 0.05
_EXAMPLES = {
    "M/M/1, λ 0.7, k 0": admission(0.7, 0),
    "M/M/1, λ 1.4, k 3": admission(1.4, 3),
    "4 servers, load 0.7, cost 0": balancing(4, 2, 0.7, 0),
    "20 servers, load 1.4, cost 0.1": balancing(20, 2, 1.4, 0.1),
}


def run(effort: Effort) -> Report:
    batches = np.arange(1, effort.pick(20, 2) + 1)
    lines, pooled = [], []
    for name, example in effort.track(list(_EXAMPLES.items())):
        misses = np.array([_misses(example, len(batches), seed) for seed in effort.seeds])
        running_means = misses.cumsum(axis=1) / batches[:, None]
        lines.append(line(name, batches * _BATCH, np.linalg.norm(running_means, axis=2)))
        pooled.append(float(np.linalg.norm(misses.mean(axis=(0, 1)))))
    each_seed, in_all = len(batches) * _BATCH, len(batches) * _BATCH * len(effort.seeds)
    claim = Claim(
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


def _misses(example: Example, batches: int, seed: int) -> Array:
    """Each batch's estimate less the true gradient, in units of that gradient's length."""
    theta = np.random.default_rng(0).uniform(-1.5, -0.5, example.parameters)
    system, true = Dispatcher(example, seed), finite_differences(example, theta)
    jacobian = system.log_load_jacobian(theta)
    system.run(theta, _BATCH)  # so that the queues no longer remember starting empty
    estimates = [sage.gradient(system.run(theta, _BATCH), jacobian) for _ in range(batches)]
    return (np.array(estimates) - true) / np.linalg.norm(true)
