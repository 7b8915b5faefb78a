"""`admsim solve`: the best stairway for known traffic."""

from typing import TYPE_CHECKING, Any

from admctl import terminal
from admsim.commands.options import PoolName, ScenarioName
from admsim.wording import amount, listed, percent

if TYPE_CHECKING:
    from admsim.scenario import Scenario


def solve(name: ScenarioName, pool: PoolName = None, as_json: terminal.AsJson = False) -> None:
    """Find the best stairway for a scenario, from the exact model."""
    from admsim.scenario import load

    scenario = load(name, pool)
    solution = _solution(scenario)
    if as_json:
        terminal.print_json(solution)
    else:
        _show(scenario, solution)
    if not solution["exact"]:
        terminal.warn(
            "This is an approximation: the model has Poisson arrivals and one exponential hold, "
            f"but the traffic has {listed(solution['not_modelled'])}. "
            "`admsim compare` measures stairways on the traffic as it is."
        )


def _solution(scenario: "Scenario") -> dict[str, Any]:
    from admctl.queueing.ascent import optimum

    pool, model = scenario.pool, scenario.model
    limits, not_modelled = optimum(model), scenario.departures_from_model()
    reward_rate, arrival_rate = model.reward_rate(limits), sum(scenario.arrival_rates)
    return {
        "pool": pool.name,
        "capacity": pool.capacity,
        "limits": dict(zip(pool.class_names, limits, strict=True)),
        "reward_rate": reward_rate,
        "reward_per_arrival": reward_rate / arrival_rate,
        "blocking": dict(zip(pool.class_names, model.blocking(limits), strict=True)),
        "share_all": {
            "reward_rate": model.reward_rate(no_control := [pool.capacity] * len(limits)),
            "blocking": model.blocking(no_control)[0],
        },
        "exact": not not_modelled,
        "not_modelled": not_modelled,
    }


def _show(scenario: "Scenario", solution: dict[str, Any]) -> None:
    pool, best, shared = scenario.pool, solution["reward_rate"], solution["share_all"]
    kind = "The optimal" if solution["exact"] else "An approximate"
    terminal.say(f"{kind} stairway for pool {pool.name!r}, capacity {pool.capacity:,}:")
    terminal.say()
    rows = [
        (name, amount(rate), solution["limits"][name], percent(solution["blocking"][name]))
        for name, rate in zip(pool.class_names, scenario.arrival_rates, strict=True)
    ]
    terminal.show(terminal.table(["class", "arrivals/s", "limit", "blocked"], rows))
    terminal.say()
    terminal.say(
        f"It earns {amount(best)} a second, or {amount(solution['reward_per_arrival'])} an arrival."
    )
    share = f" ({shared['reward_rate'] / best:.0%} of that)" if best > 0 else ""
    terminal.say(
        f"No control earns {amount(shared['reward_rate'])} a second{share}, "
        f"and blocks {percent(shared['blocking'])} of every class."
    )
