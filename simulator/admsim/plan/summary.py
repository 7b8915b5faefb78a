"""A plan in words, in tables and as plain data. The terminal and the report share them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from admctl.core.wording import count, duration, percent, rounded
from admsim import waits
from admsim.plan.load import HOUR_SECONDS
from admsim.plan.planner import Plan, Point
from admsim.targets import in_words
from admsim.wording import some, target_text

_MOST_NAMED = 5  # classes across a table
_FEWEST_REFUSALS = 3  # that a target must allow, for the flows to have tested it
_FIX_LIMITS = ' On traffic like this, set each class\'s limit, and learner = "fixed".'


class Table(NamedTuple):
    headers: list[str]
    rows: list[list[str]]


def conclusion(plan: Plan) -> list[str]:
    """The first sentence is the answer."""
    remarks = [
        *_halves(plan),
        *_alike(plan),
        *_untargeted(plan),
        *_held_back(plan),
        *_learner(plan),
    ]
    return [_answer(plan), *remarks, _load(plan), *_too_few_flows(plan)]


def _answer(plan: Plan) -> str:
    least, shared = plan.least.capacity, plan.share_all_capacity
    answer = f"{count(least, 'slot')} {'meets' if least == 1 else 'meet'} every target"
    if shared is None:
        return f"{answer}; with no control, no number would."
    if shared == least:
        return f"{answer}, with {'waits and ' * bool(plan.halves)}limits or with no control."
    if shared < least:
        return f"{answer}. With no control, and none of the pool's reserves, {shared:,} would."
    saved, part = shared - least, f"{rounded(100 * (1 - least / shared), digits=2)}%"
    return f"{answer}, where no control needs {shared:,}. That saves {saved:,}, or {part}."


def _halves(plan: Plan) -> list[str]:
    if not plan.halves:
        return []
    stairway, queue = (f"{each:,}" if each else "more than any pool has" for each in plan.halves)
    sentences = [f"A stairway alone needs {stairway}, and a queue alone {queue}."]
    if plan.halves.stairway and plan.halves.stairway < plan.least.capacity:
        sentences.append(
            f"These waits save no slots: for the fewest, drop them and use {stairway}."
        )
    return sentences


def _alike(plan: Plan) -> list[str]:
    targets = {each.max_blocking for each in plan.case.pool.classes}
    saves = (plan.share_all_capacity or 0) != plan.least.capacity
    advice = "Limits save slots where some classes can bear more blocking than others."
    return [advice] * (len(targets) == 1 and not saves)


def _held_back(plan: Plan) -> list[str]:
    """A class can be over its target though the target is met."""
    classes = zip(plan.case.pool.classes, plan.least.blocking, strict=True)
    names = [each.name for each, blocking in classes if blocking > (each.max_blocking or 1)]
    if not names:
        return []
    return [
        f"The blocking of {some(names)} includes flows held back by max_slots, max_per_source or "
        "fair_share, which no target counts. No control has to carry those too."
    ]


def _untargeted(plan: Plan) -> list[str]:
    """What classes with no target lose, as the least capacity does not protect them."""
    losses = [
        f"{each.name} loses {percent(blocking)}"
        for each, blocking in zip(plan.case.pool.classes, plan.least.blocking, strict=True)
        if not each.max_blocking and blocking
    ]
    return [f"With no target to protect it, {some(losses)}."] if losses else []


def _learner(plan: Plan) -> list[str]:
    first, last = plan.trials[0], plan.trials[-1]
    slots = count(first.pool.capacity, "slot")
    sentences = [f"Started cold on {slots}, the learner {in_words(first.misses)}."]
    if last is not first:
        sentences.append(f"On {last.pool.capacity:,} it {in_words(last.misses)}.")
        sentences[-1] += f" Plan on {last.pool.capacity:,}." if last.keeps_targets else _FIX_LIMITS
    elif not first.keeps_targets:
        sentences[-1] += _FIX_LIMITS
    return sentences


def _load(plan: Plan) -> str:
    load, peak = plan.load, count(plan.load.peak, "slot")
    unhindered = "With none refused" + " or kept waiting" * plan.case.pool.is_queue
    if plan.case.steady_load is not None:
        return (
            f"The load is {rounded(load.mean)} slots in every hour. {unhindered}, "
            f"it peaked at {peak} in a sample of {duration(load.span_seconds)}."
        )
    if load.span_seconds <= HOUR_SECONDS:
        return (
            f"{unhindered}, the load peaks at {peak} and averages {rounded(load.mean)}. "
            f"The flows span {duration(load.span_seconds)}, too little to find a busy hour."
        )
    return (
        f"{unhindered}, the load peaks at {peak}. It averages {rounded(load.busy_hour)} in "
        f"the busy hour, which begins {duration(load.busy_hour_start_seconds)} in, "
        f"and {rounded(load.mean)} overall."
    )


def _too_few_flows(plan: Plan) -> list[str]:
    scale = plan.case.replayed / len(plan.case.flows)
    counts = (round(own.arrivals * scale) for own in plan.trials[0].classes)
    untested = [
        f"{each.name} ({arrivals:,})"
        for each, arrivals in zip(plan.case.pool.classes, counts, strict=True)
        if 0 < (each.max_blocking or 0) * arrivals < _FEWEST_REFUSALS
    ]
    if plan.case.is_exact or not untested:
        return []
    return [f"Too few flows came to test the target of {some(untested)}: plan on more traffic."]


def by_class(plan: Plan) -> Table:
    capacity, trial = plan.least.capacity, plan.trials[0]
    [shared] = (point.shared for point in plan.points if point.best.capacity == capacity)
    columns = (plan.least.limits, plan.least.blocking, trial.classes, shared.blocking)
    rows = [
        [
            each.name,
            target_text(each.max_blocking),
            f"{limit:,}",
            *map(percent, (best, own.blocking, none)),
        ]
        for each, limit, best, own, none in zip(plan.case.pool.classes, *columns, strict=True)
    ]
    return Table(["class", "target", "limit", "blocked", "by the learner", "with no control"], rows)


def by_control(plan: Plan) -> Table:
    """For a pool with waits."""
    needed = (plan.share_all_capacity, *(plan.halves or ()), plan.least.capacity)
    cells = [f"{each:,}" if each else "n/a" for each in needed]
    headers = ["", "no control", "a stairway alone", "a queue alone", "both"]
    return Table(headers, [["slots needed", *cells]])


def waits_by_class(plan: Plan) -> Table:
    rows = [
        [each.name, duration(each.max_wait_seconds), *waits.wait_cells(waits.wait_figures(own))]
        for each, own in zip(plan.case.pool.classes, plan.under_best, strict=True)
    ]
    return Table(["class", "may wait", *waits.HEADERS], rows)


def by_capacity(plan: Plan) -> Table:
    names = plan.case.pool.class_names
    names = names if len(names) <= _MOST_NAMED and len(names) > 1 else ()
    rows = []
    for before, point in zip([None, *plan.points], plan.points, strict=False):
        best, overall = point.best, map(plan.overall, point)
        figures = map(percent, [*best.blocking[: len(names)], *overall])
        verdict = "met" if best.meets_targets else "missed"
        rows.append([f"{best.capacity:,}", verdict, *figures, _bought(plan, before, point)])
    headers = ["slots", "targets", *names, "all flows", "with no control", "each slot admits"]
    return Table(headers, rows)


def _bought(plan: Plan, before: Point | None, point: Point) -> str:
    """The extra flows admitted for each slot added since the row before."""
    if before is None:
        return ""
    fewer = plan.overall(before.best) - plan.overall(point.best)
    each = fewer / (point.best.capacity - before.best.capacity)
    hourly = each * sum(plan.case.arrival_rates) * HOUR_SECONDS
    is_slow = sum(plan.case.arrival_rates) * HOUR_SECONDS < 1000
    flows, period = (24 * hourly, "a day") if is_slow else (hourly, "an hour")
    return f"{'+' * (flows > 0)}{rounded(flows)} {period}"


def as_data(plan: Plan) -> dict[str, Any]:
    pool = plan.case.pool

    def by_name(values: Sequence[object]) -> dict[str, object]:
        return dict(zip(pool.class_names, values, strict=True))

    with_waits = plan.halves and {
        "stairway_capacity": plan.halves.stairway,
        "queue_capacity": plan.halves.queue,
        "max_wait_seconds": by_name([each.max_wait_seconds for each in pool.classes]),
        "waits": by_name(list(map(waits.wait_figures, plan.under_best))),
    }
    return {
        "pool": pool.name,
        "capacity": plan.least.capacity,
        "share_all_capacity": plan.share_all_capacity,
        **(with_waits or {}),
        "limits": by_name(plan.least.limits),
        "blocking": by_name(plan.least.blocking),
        "max_blocking": by_name([each.max_blocking for each in pool.classes]),
        "exact": plan.case.is_exact,
        "arrivals": plan.case.replayed,
        "load": plan.load._asdict(),
        "by_capacity": [
            {
                "capacity": best.capacity,
                "meets_targets": best.meets_targets,
                "limits": by_name(best.limits),
                "blocking": by_name(best.blocking),
                "share_all_blocking": by_name(shared.blocking),
            }
            for best, shared in plan.points
        ],
        "learner": [
            {
                "capacity": trial.pool.capacity,
                "keeps_targets": trial.keeps_targets,
                "blocking": by_name([each.blocking for each in trial.classes]),
            }
            for trial in plan.trials
        ],
        "conclusion": conclusion(plan),
    }
