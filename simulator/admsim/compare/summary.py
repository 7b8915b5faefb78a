"""The standings in words and as plain data. The terminal and the report share both."""

from typing import Any

from admsim.compare.contest import BEST, SHARE_ALL, Contest, Run, Standings, Sweep, kind_of
from admsim.compare.estimate import Estimate
from admsim.hindsight import TUNED_RULES

HEADERS = ("policy", "kind", "reward", "of best stairway", "over share-all", "settings")

_NEGLIGIBLE = 0.0005  # a gain that would show as 0.0%


def row(standings: Standings, name: str) -> tuple[str, ...]:
    return (
        name,
        kind_of(name),
        reward_text(standings.reward(name)),
        percent_text(standings.share_of_best(name), places=2),
        percent_text(standings.gain(name), sign="+"),
        settings_text(name, standings.runs[name][0]),
    )


def reward_text(reward: Estimate) -> str:
    places = 0 if abs(reward.mean) >= 1000 else 2 if abs(reward.mean) >= 1 else 6
    margin = f" ± {reward.margin:,.{places}f}" if reward.margin else ""
    return f"{reward.mean:,.{places}f}{margin}"


def percent_text(share: Estimate | None, places: int = 1, sign: str = "") -> str:
    if share is None:
        return "n/a"
    margin = f" ± {100 * share.margin:.{places}f}" if share.margin else ""
    return f"{share.mean:{sign}z.{places}%}{margin}"


def settings_text(name: str, run: Run) -> str:
    numbers = " ".join(map(str, run.limits.values()))
    reserve = "" if run.reserve is None else f", reserve {run.reserve}"
    return f"{'caps' if name in TUNED_RULES else 'limits'} {numbers}{reserve}"


def verdict(contest: Contest, standings: Standings, sweep: Sweep | None) -> list[str]:
    """How the featured policy did, in a few sentences."""
    name, capacity = contest.featured, contest.pool.capacity
    gain, share = standings.gain(name), standings.share_of_best(name)
    if gain is None or share is None:
        own, best, shared = (
            reward_text(standings.reward(each)._replace(margin=None))
            for each in (name, BEST, SHARE_ALL)
        )
        return [f"{name} earned {own}; the best fixed stairway {best}, and share-all {shared}."]
    sentences = [
        f"{name} earned {_against(gain)} sharing all slots, "
        f"and {share.mean:.2%} of the best fixed stairway in hindsight."
    ]
    if _NEGLIGIBLE < abs(gain.mean) <= (gain.margin or 0):
        sentences.append("The difference from share-all is within its margin: try more --seeds.")
    if not any(each.blocking for run in standings.runs[SHARE_ALL] for each in run.classes.values()):
        sentences.append("The pool never fills on these flows: sharing all slots rejects none.")
    if sweep and sweep.slots_to_match and sweep.slots_to_match > capacity:
        sentences.append(
            f"To earn as much, share-all would need {sweep.slots_to_match:,} slots "
            f"instead of {capacity:,}."
        )
    return sentences


def _against(gain: Estimate) -> str:
    if abs(gain.mean) <= _NEGLIGIBLE:
        return "about as much as"
    return f"{abs(gain.mean):.1%} {'more' if gain.mean > 0 else 'less'} than"


def as_data(contest: Contest, standings: Standings, sweep: Sweep | None) -> dict[str, Any]:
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
        "runs": [
            {"reward": run.reward, "limits": run.limits}
            | ({} if run.reserve is None else {"reserve": run.reserve})
            for run in standings.runs[name]
        ],
    }
