"""`admsim run`, from its start to its exit on one core, against SimPy's loop alone."""

import math
import time
from collections.abc import Iterator
from statistics import median

from admsim import scenario
from admsim.gateway.policy import birth_death
from benchmarks.speed.figures import Figure, require
from benchmarks.speed.peers import simpy_loss
from benchmarks.speed.processes import scratch_folder, timed_command
from benchmarks.speed.scale import Scale

_STAIRWAY = (10, 10, 7, 4)  # the best for the `slides` scenario


def measure(scale: Scale) -> Iterator[Figure]:
    arrivals = scale.of(10_000_000)
    peer = median(_simpy_rate(scale.of(500_000)) for _ in range(scale.rounds))
    for learner, name, times_simpy in [("fixed", "fixed stairway", 25), ("iga", "learning", 15)]:
        _admsim_rate(learner, 20_000)  # compiles the kernels, if this is their first use
        rate = median(_admsim_rate(learner, arrivals) for _ in range(scale.rounds))
        yield Figure(
            f"{arrivals:,} arrivals, {name}", rate, "arrivals/s", "SimPy", peer, times_simpy
        )


def _simpy_rate(arrivals: int) -> float:
    model = birth_death(scenario.load("slides").model)
    started = time.perf_counter()
    share = simpy_loss.admitted_share(
        model.arrival_rates.tolist(), model.mean_hold, _STAIRWAY, arrivals
    )
    seconds = time.perf_counter() - started
    _require_exact("SimPy", share, arrivals)
    return arrivals / seconds


def _admsim_rate(learner: str, arrivals: int) -> float:
    text = scenario.locate("slides").read_text()
    if learner == "fixed":
        for name, limit in zip(scenario.load("slides").pool.class_names, _STAIRWAY, strict=True):
            text = text.replace(f'name = "{name}"', f'name = "{name}"\nlimit = {limit}')
    with scratch_folder() as folder:
        (file := folder / "slides.toml").write_text(text)
        options = ("--learner", learner, "--arrivals", arrivals, "--json")
        seconds, result = timed_command("admsim", "run", file, *options)
    _require_exact("admsim", result["admitted"] / arrivals, arrivals)
    return arrivals / seconds


def _require_exact(who: str, admitted_share: float, arrivals: int) -> None:
    """The allowance is for chance, and for a learner's neighbouring stairways."""
    model = birth_death(scenario.load("slides").model)
    exact = 1 - model.arrival_rates @ model.blocking(_STAIRWAY) / model.arrival_rates.sum()
    close = abs(admitted_share - exact) < 0.01 + 3 / math.sqrt(arrivals)
    require(close, f"{who} admitted {admitted_share:.4f} of the flows, not {exact:.4f}.")
