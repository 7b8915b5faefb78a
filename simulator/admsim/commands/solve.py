"""`admsim solve`: the best stairway for known traffic."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from admctl.cli import terminal
from admctl.config import PoolConfig
from admctl.core.wording import percent
from admsim.commands.options import PoolName, ScenarioName
from admsim.wording import amount, listed, target_text

if TYPE_CHECKING:
    from admsim.scenario import Scenario


def solve(name: ScenarioName, pool: PoolName = None, as_json: terminal.AsJson = False) -> None:
    """Find the best stairway for a scenario, within its bounds and targets, from the model."""
    from admsim.scenario import load

    scenario = load(name, pool)
    solution = _solution(scenario)
    if as_json:
        terminal.print_json(solution)
    else:
        _show(scenario, solution)
    if not solution["exact"]:
        terminal.warn(
            "This is an approximation: the model is not exact for "
            f"{listed(solution['not_modelled'])}. "
            "`admsim compare` measures stairways on the traffic as it is."
        )


def _solution(scenario: "Scenario") -> dict[str, Any]:
    import numpy as np

    from admctl.solver.sizing import best_at, least_capacity

    pool, rates, model_for = scenario.pool, scenario.arrival_rates, scenario.model_for
    best = best_at(pool, model_for, pool.capacity)
    shared = best_at(pool, model_for, pool.capacity, control=False)
    enough = least_capacity(pool, model_for) if best.missed else None
    not_modelled = scenario.departures_from_model()

    def by_name(values: Iterable[object]) -> dict[str, object]:
        return dict(zip(pool.class_names, values, strict=True))

    return {
        "pool": pool.name,
        "capacity": pool.capacity,
        "limits": by_name(best.limits),
        "reward_rate": best.reward,
        "reward_per_arrival": best.reward / sum(rates),
        "blocking": by_name(best.blocking),
        "max_blocking": by_name(each.max_blocking for each in pool.classes),
        "targets_missed": [pool.class_names[position] for position in best.missed],
        "slots_needed": enough.capacity if enough else None,
        "share_all": {
            "reward_rate": shared.reward,
            "blocking": float(np.average(shared.blocking, weights=rates)),
            "blocking_by_class": by_name(shared.blocking),
        },
        "exact": not not_modelled,
        "not_modelled": not_modelled,
    }


def _show(scenario: "Scenario", solution: dict[str, Any]) -> None:
    pool = scenario.pool
    kind = "The optimal" if solution["exact"] else "An approximate"
    terminal.say(f"{kind} stairway for pool {pool.name!r}, capacity {pool.capacity:,}:")
    terminal.say()
    columns = _columns(scenario, solution)
    terminal.show(terminal.table(list(columns), zip(*columns.values(), strict=True)))
    terminal.say()
    for sentence in (*_on_targets(solution), *_on_earnings(pool, solution)):
        terminal.say(sentence)


def _columns(scenario: "Scenario", solution: dict[str, Any]) -> dict[str, Iterable[object]]:
    pool, targets = scenario.pool, solution["max_blocking"].values()
    columns: dict[str, Iterable[object]] = {
        "class": pool.class_names,
        "arrivals/s": map(amount, scenario.arrival_rates),
        "limit": solution["limits"].values(),
        "blocked": map(percent, solution["blocking"].values()),
    }
    if any(targets):
        columns["target"] = map(target_text, targets)
    if not _blocks_all_alike(solution["share_all"]):
        columns["with no control"] = map(
            percent, solution["share_all"]["blocking_by_class"].values()
        )
    return columns


def _on_targets(solution: dict[str, Any]) -> Iterator[str]:
    if missed := solution["targets_missed"]:
        needed = solution["slots_needed"]
        remedy = f"About {needed:,} slots would do." if needed else "No capacity allowed would do."
        yield (
            f"Not every target can be met. Earlier classes come first, which leaves "
            f"{listed([repr(name) for name in missed])} over target. {remedy}"
        )
    elif any(solution["max_blocking"].values()):
        yield "It meets every target."
    for name, target in solution["max_blocking"].items():
        if target and solution["blocking"][name] > target and name not in missed:
            yield f"The refusals of {name!r} by its own max_slots do not count against its target."


def _on_earnings(pool: PoolConfig, solution: dict[str, Any]) -> Iterator[str]:
    best, shared = solution["reward_rate"], solution["share_all"]
    whose = "every class" if _blocks_all_alike(shared) else "all flows"
    blocks = f"blocks {percent(shared['blocking'])} of {whose}"
    if not any(each.reward or each.reward_per_second for each in pool.classes):
        yield f"No control {blocks}."
        return
    each = amount(solution["reward_per_arrival"])
    yield f"It earns {amount(best)} a second, or {each} an arrival."
    of_that = f" ({shared['reward_rate'] / best:.0%} of that)" if best > 0 else ""
    yield f"No control earns {amount(shared['reward_rate'])} a second{of_that}, and {blocks}."


def _blocks_all_alike(shared: dict[str, Any]) -> bool:
    return len(set(map(percent, shared["blocking_by_class"].values()))) == 1
