"""The demo's picture, which fits a terminal of 80 by 24."""

from functools import partial

from rich.console import Group, RenderableType
from rich.text import Text

from admctl.cli import terminal
from admctl.config import ClassConfig
from admctl.core import wording
from admsim.demo.daemon import Addresses
from admsim.demo.standing import NEAR, Standing
from admsim.scenario import Scenario
from admsim.waits import seconds_text

_BAR_WIDTH = 20
_COLOURS = ("green", "cyan", "blue", "magenta")


def picture(
    scenario: Scenario, standing: Standing, total: int, daemon: Addresses | None
) -> RenderableType:
    """It shows the daemon's addresses while that runs. The final picture has none."""
    pool, model = scenario.pool, scenario.model
    load = model.demand.erlangs @ model.demand.sizes / pool.service_capacity
    opening = (
        f"A gateway with {pool.capacity:,} slots is offered {load:.2g} times the traffic it can "
        "carry. admctl is told what each class pays, but no rates. It admits a flow while fewer "
        "slots are in use than the class's limit, and learns those limits as it goes."
    )
    if pool.has_waits:
        opening += " Other flows wait their turn. The optimum is the best on a long sample."
    progress = f"Flow {standing.arrivals:,} of {total:,}, {wording.duration(standing.seconds)} in."
    parts: list[RenderableType] = [Text(opening), "", _stairway(scenario, standing, bool(daemon))]
    parts += ["", _earnings(standing), "", _sentence(f"{progress} {_gain(standing)}", "bold")]
    if standing.near_optimal_from:
        since = f"since flow {standing.near_optimal_from:,}"
        parts.append(_sentence(f"It has been within {NEAR:.0%} of the optimum {since}."))
    parts.append(_sentence(f"Learner: {standing.reason}", "dim"))
    if daemon:
        parts.append(
            _sentence(f"Daemon: {daemon.listen}. Status page: http://{daemon.http}/", "dim")
        )
    return Group(*parts)


def _stairway(scenario: Scenario, standing: Standing, live: bool) -> RenderableType:
    capacity, waits = scenario.pool.capacity, scenario.pool.has_waits
    bar = partial(_bar, width=_BAR_WIDTH // 2 if waits else _BAR_WIDTH)
    rows: list[tuple[object, ...]] = [
        (
            each.name,
            _pay(each),
            bar(standing.limits[each.name] / capacity, _COLOURS[position % len(_COLOURS)]),
            standing.limits[each.name],
            standing.optimal_limits[each.name],
            f"{standing.blocking[each.name]:.0%}",
            f"{standing.share_all_blocking[each.name]:.0%}",
            *([seconds_text(standing.waits[each.name]["mean_wait_seconds"])] if waits else []),
        )
        for position, each in enumerate(scenario.pool.classes)
    ]
    if live:
        in_use = bar(standing.occupancy / capacity, "yellow")
        rows.append(("in use", "", in_use, standing.occupancy))
    headers = ["Class", "Pays", "Stairway", "Limit", "Optimum", "Blocked", "With no control"]
    return terminal.table(headers + ["Wait"] * waits, rows, left=(0, 2))


def _earnings(standing: Standing) -> RenderableType:
    best = standing.optimal_reward_rate
    rates = [
        ("no control", standing.share_all_reward_rate, "red"),
        ("these limits", standing.final_reward_rate, "green"),
        ("the optimum", best, "default"),
    ]
    rows = [
        (name, _bar(rate / best, colour), f"{rate:,.3f}", f"{rate / best:.2%}")
        for name, rate, colour in rates
    ]
    return terminal.table(["In the long run", "", "Reward/s", "Of the optimum"], rows, left=(0, 1))


def _gain(standing: Standing) -> str:
    earned = f"admctl earned {standing.reward:,.0f}, no control {standing.share_all_reward:,.0f}"
    if standing.share_all_reward <= 0:
        return f"{earned}."
    return f"{earned}: {standing.reward / standing.share_all_reward - 1:+.0%}."


def _pay(each: ClassConfig) -> str:
    per_second = f"{each.reward_per_second:+.3g}/s" if each.reward_per_second else ""
    return f"{each.reward:.4g}{per_second}"


def _bar(share: float, colour: str, width: int = _BAR_WIDTH) -> Text:
    filled = round(min(max(share, 0), 1) * width)
    return Text.assemble(("█" * filled, colour), ("·" * (width - filled), "dim"))


def _sentence(text: str, style: str = "") -> Text:
    return Text(wording.printable(text), style)
