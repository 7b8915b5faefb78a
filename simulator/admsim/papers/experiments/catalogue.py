"""The experiments by name. Listing them loads none."""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from admctl.config.names import hint
from admctl.core.errors import BadRequest

if TYPE_CHECKING:
    from admsim.papers.experiments.report import Effort, Report


class Experiment(NamedTuple):
    module: str
    function: str
    summary: str

    def run(self, effort: "Effort") -> "Report":
        return getattr(import_module(f"admsim.papers.experiments.{self.module}"), self.function)(
            effort
        )


EXPERIMENTS = {
    "convergence": Experiment(
        "convergence", "run", "IGA against tuned Q-learning, REINFORCE and actor-critic"
    ),
    "estimators": Experiment(
        "iterations", "estimators", "Naive and smart windows; whole and fractional steps"
    ),
    "episode-length": Experiment(
        "iterations", "episode_length", "IGA's iterations to 98% against episode length"
    ),
    "service-rate": Experiment(
        "iterations", "service_rate", "IGA's iterations to 98% against service rate"
    ),
    "slots": Experiment("iterations", "slots", "How learning grows with the number of slots"),
    "sage-gradient": Experiment(
        "sage_gradient", "run", "SAGE's estimate against finite differences"
    ),
    "sage-queue": Experiment("sage_races", "queue", "SAGE against actor-critic on M/M/1 admission"),
    "sage-balancing": Experiment(
        "sage_races", "load_balancing", "SAGE against actor-critic on load balancing"
    ),
    "regret": Experiment("regret", "run", "Regret on the queue of the UCRL-AC paper"),
    "defaults": Experiment("defaults", "run", "Default settings on small pools drawn at random"),
}


def experiment_named(name: str) -> Experiment:
    if name not in EXPERIMENTS:
        raise BadRequest(f"There is no experiment {name!r}; {hint(name, EXPERIMENTS)}.")
    return EXPERIMENTS[name]
