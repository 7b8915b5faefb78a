"""The standings as text and as plain data. The terminal and the report share both."""

import math
from typing import Any

from admsim.compare.contest import SHARE_ALL, Run, Standings, Sweep, kind_of
from admsim.compare.estimate import Estimate
from admsim.hindsight import TUNED_RULES
from admsim.waits import wait_cells

HEADERS = ("policy", "kind", "reward", "of best stairway", "over share-all", "settings")

_MOST_SETTINGS_SHOWN = 12


def row(standings: Standings, name: str) -> tuple[str, ...]:
    return (
        name,
        kind_of(name),
        reward_text(standings.reward(name)),
        percent_text(standings.share_of_best(name), places=2),
        percent_text(standings.gain(name), sign="+"),
        settings_text(name, standings.runs[name][0]),
    )


def wait_rows(standings: Standings) -> list[list[str]]:
    """A policy, a class and its waits; none if the pool has no waits."""
    return [
        [name, class_name, *wait_cells(figures)]
        for name in filter(standings.contest.lets_wait, standings.ranked())
        for class_name, figures in standings.waits(name).items()
    ]


def reward_text(reward: Estimate) -> str:
    places = 0 if abs(reward.mean) >= 1000 else 2 if abs(reward.mean) >= 1 else 6
    margin = f" ± {reward.margin:,.{places}f}" if reward.margin else ""
    return f"{reward.mean:,.{places}f}{margin}"


def percent_text(share: Estimate | None, places: int = 1, sign: str = "") -> str:
    if share is None:
        return "n/a"
    margin = f" ± {100 * share.margin:.{places}f}" if share.margin else ""
    return f"{share.mean:{sign}z.{places}%}{margin}"


def blocking_text(blocking: Estimate, target: float | None) -> str:
    """With enough places to tell it from its target."""
    return percent_text(blocking, max(2, -1 - math.floor(math.log10(target or 1))))


def settings_text(name: str, run: Run) -> str:
    shown = list(run.limits.values())[:_MOST_SETTINGS_SHOWN]
    numbers = " ".join(map(str, shown)) + " ..." * (len(shown) < len(run.limits))
    reserve = "" if run.reserve is None else f", reserve {run.reserve}"
    return f"{'caps' if name in TUNED_RULES else 'limits'} {numbers}{reserve}"


def as_data(standings: Standings, sweep: Sweep | None) -> dict[str, Any]:
    contest = standings.contest
    return {
        "pool": contest.pool.name,
        "capacity": contest.pool.capacity,
        "arrivals": arrivals(standings),
        "seeds": list(contest.seeds),
        "policies": {name: _policy_data(standings, name) for name in standings.ranked()},
        "by_capacity": sweep._asdict() if sweep else None,
    }


def arrivals(standings: Standings) -> int:
    """In one run."""
    return sum(each.arrivals for each in standings.runs[SHARE_ALL][0].classes.values())


def _policy_data(standings: Standings, name: str) -> dict[str, Any]:
    def data(figure: Estimate | None) -> dict[str, Any] | None:
        return figure._asdict() if figure else None

    return {
        "kind": kind_of(name),
        "reward": data(standings.reward(name)),
        "share_of_best": data(standings.share_of_best(name)),
        "gain_over_share_all": data(standings.gain(name)),
        "blocking": {each: data(figure) for each, figure in standings.blocking(name).items()},
        **({"waits": standings.waits(name)} if standings.contest.lets_wait(name) else {}),
        "keeps_targets": not any(standings.failed(name)),
        "runs": [
            {"reward": run.reward, "limits": run.limits}
            | ({} if run.reserve is None else {"reserve": run.reserve})
            for run in standings.runs[name]
        ],
    }
