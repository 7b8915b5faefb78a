"""A scenario: one pool of a configuration file, with the traffic offered to it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

from admctl import config
from admctl.config import Config, PoolConfig, toml
from admctl.config.names import hint
from admctl.core.errors import ConfigError
from admsim.traffic.flows import Flows, first, joined
from admsim.traffic.generate import generate
from admsim.traffic.schedule import RateCurve
from admsim.traffic.table import Traffic

if TYPE_CHECKING:
    from admctl.core.objective import Objective
    from admctl.solver.models.base import PoolModel

BUILT_IN = "default"  # stands for the configuration that `admctl serve` runs with no file


@dataclass(frozen=True)
class Scenario:
    pool: PoolConfig
    traffic: tuple[Traffic, ...]  # in class order
    source: str = "The scenario"  # opens error messages

    def chunks(self, arrivals: int, seed: int) -> Iterator[Flows]:
        """The same flows as `flows`, without holding them all at once."""
        self._require_arrivals()
        return first(arrivals, generate(self.traffic, seed))

    def flows(self, arrivals: int, seed: int) -> Flows:
        return joined(self.chunks(arrivals, seed))

    @cached_property
    def arrival_rates(self) -> list[float]:
        """By class, per second, in the long run."""
        return [_long_run_rate(each) for each in self.traffic]

    @cached_property
    def model(self) -> "PoolModel":
        """With the true long-run rates, whether or not it fits."""
        return self.model_for(self.pool)

    def model_for_sizing(self, pool: PoolConfig) -> "PoolModel":
        from admctl.core.objective import Objective

        return self.model_for(pool, Objective.of(pool).for_sizing())

    def model_for(self, pool: PoolConfig, objective: "Objective | None" = None) -> "PoolModel":
        """Of the same traffic in another pool with the same classes."""
        from admctl.solver.models.choice import model_of

        self._require_arrivals()
        if not any(self.arrival_rates):
            raise ConfigError(f"{self.source} has no lasting traffic: every schedule ends at 0.")
        any_hold = max(each.mean_hold or 0.0 for each in self.traffic)
        holds = [each.mean_hold or any_hold for each in self.traffic]
        if not any(each.sizes for each in self.traffic):
            return model_of(pool, self.arrival_rates, holds, objective=objective)
        kinds = [
            (position, size, share * self.arrival_rates[position], holds[position])
            for position, each in enumerate(self.traffic)
            for size, share in each.size_shares(pool.sizes[position])
        ]
        positions, sizes, rates, mean_holds = zip(*kinds, strict=True)
        return model_of(pool, rates, mean_holds, sizes, objective, positions)

    @property
    def exact_model(self) -> "PoolModel | None":
        return None if self.departures_from_model() else self.model

    def departures_from_model(self) -> list[str]:
        """What the scenario has that the model only approximates; nothing where it is exact."""
        self._require_arrivals()
        active = [each for each in self.traffic if each.arrival_rate]
        found = [feature for each in active for feature in each.departures_from_model()]
        if self.pool.counts_sources and any(each.has_sources for each in active):
            found.append("bounds on each source")
        if self.pool.has_waits:
            found.append("waits")
        if any(self.arrival_rates):
            found += self.model.approximations
        return list(dict.fromkeys(found))

    def _require_arrivals(self) -> None:
        if not any(each.arrival_rate for each in self.traffic):
            raise ConfigError(
                f"{self.source} offers pool {self.pool.name!r} no traffic: add a table such as "
                f"[traffic.{self.pool.class_names[0]}] with erlangs (or an arrival_rate) and "
                "a mean_hold."
            )


def shipped() -> dict[str, Path]:
    """The example scenarios, by name."""
    paths = (Path(str(entry)) for entry in files("admsim.scenarios").iterdir())
    return {path.stem: path for path in sorted(paths) if path.suffix == ".toml"}


def locate(name: str | Path) -> Path:
    """A file, or else the example of that name."""
    path = Path(name)
    if path.is_file() or path.suffix or len(path.parts) != 1:
        return path
    examples = shipped() | {BUILT_IN: config.DEFAULT_FILE}
    if path.name not in examples:
        raise ConfigError(
            f"There is no file or example scenario {path.name!r}; "
            f"of the examples, {hint(path.name, examples)}."
        )
    return examples[path.name]


def load(name: str | Path, pool: str | None = None) -> Scenario:
    """The named pool, or the first, of a file or an example."""
    whole = config.load(locate(name))
    tables = _traffic_tables(whole, str(name))
    chosen = whole.pool(pool)
    traffic = tuple(tables.get(class_name, Traffic()) for class_name in chosen.class_names)
    return Scenario(chosen, traffic, str(name))


def _traffic_tables(whole: Config, source: str) -> dict[str, Traffic]:
    class_names = [name for pool in whole.pools for name in pool.class_names]
    for name in whole.traffic:
        if name not in class_names:
            raise ConfigError(
                f"{source}: [traffic.{name}] names no class; {hint(name, class_names)}."
            )
    return {
        name: toml.convert(table, Traffic, f"{source}, [traffic.{name}]")
        for name, table in whole.traffic.items()
    }


def _long_run_rate(traffic: Traffic) -> float:
    factor = RateCurve(traffic.schedule, traffic.period).mean_factor if traffic.schedule else 1.0
    return (traffic.arrival_rate or 0.0) * factor
