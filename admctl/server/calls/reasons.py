"""The numbers behind a past or foreseen decision, as sentences."""

from admctl.core import rule
from admctl.core.jit import Record
from admctl.core.wording import count, duration
from admctl.engine.engine import Engine
from admctl.events import MICROSECONDS, Cause

_NUMBERS = (
    *("size", "occupancy", "capacity", "limit", "class_slots", "max_slots", "promised"),
    *("source_slots", "max_per_source", "step"),
)
_BEHIND_OTHERS = "{occupancy:,} of {capacity:,} slots in use, but with flows waiting ahead of it"
_OVER_ITS_CAP = "its source holds {source_slots:,} in all classes, and may hold {max_per_source:,}"
_REASONS = {
    Cause.NONE: "{occupancy:,} of {capacity:,} slots in use, and its class's limit is {limit:,}",
    Cause.FULL: "{occupancy:,} of {capacity:,} slots in use",
    Cause.MAX_SLOTS: "its class holds {class_slots:,}, and max_slots is {max_slots:,}",
    Cause.MAX_PER_SOURCE: (
        "its source holds {source_slots:,}, and max_per_source is {max_per_source:,}"
    ),
    Cause.LIMIT: "{occupancy:,} slots in use, and its class's limit is {limit:,}",
    Cause.FAIR_SHARE: (
        "{occupancy:,} slots in use, and its source holds {source_slots:,}, which lowers its "
        "limit from {limit:,} to {lowered:,}"
    ),
    Cause.MIN_SLOTS: (
        "{occupancy:,} of {capacity:,} slots in use, and {promised:,} more kept as other "
        "classes' min_slots"
    ),
}


def bound_met(engine: Engine, record: Record) -> str:
    """`record` is a `refusals.REFUSAL`, here and below."""
    numbers, cause = {name: int(record[name]) for name in _NUMBERS}, Cause(record["cause"])
    min_slots = int(_tally(engine, record)["min_slots"])
    is_behind = (
        cause and engine.config.has_waits and not rule.refusal(min_slots=min_slots, **numbers)
    )
    lowered = max(numbers["limit"] - numbers["step"], 0)
    template = _OVER_ITS_CAP if record["in_all_classes"] else _REASONS[cause]
    reason = (_BEHIND_OTHERS if is_behind else template).format(lowered=lowered, **numbers)
    if numbers["size"] > 1:
        reason = f"it needs {numbers['size']:,}; {reason}"
    return f"{reason.capitalize()}."


def past_wait(engine: Engine, record: Record) -> str:
    """How long a refused flow waited, or why it did not."""
    if record["waited_us"]:
        return f"It had waited {duration(record['waited_us'] / MICROSECONDS)}."
    request, tally = record["request"], _tally(engine, record)
    is_growth = request["size"] > record["size"]
    if is_growth or record["shadow"] or not tally["max_wait_us"]:
        return ""
    if not request["wait_seconds"]:
        return "It did not ask to wait."
    if _is_too_large(tally, record):
        return "It was refused at once, as no release could have made room for it."
    return f"It was refused at once, as the queue was too long or full{_queue(record)}."


def future_wait(engine: Engine, record: Record) -> str:
    if seconds := may_wait_seconds(engine, record):
        return f"If it asks to, it may wait up to {duration(seconds)}{_queue(record)}."
    return "It could not wait, as the queue is full." if _allowed_seconds(engine, record) else ""


def may_wait_seconds(engine: Engine, record: Record) -> float:
    """Zero in a full queue, unless a flow of a later class would give way."""
    later_ids = engine.class_ids[_tally(engine, record)["position"] + 1 :]
    has_place = engine.waiting_flows < engine.config.max_waiting
    can_displace = engine.state.classes["waiting"][later_ids].any()
    return _allowed_seconds(engine, record) if has_place or can_displace else 0


def _allowed_seconds(engine: Engine, record: Record) -> float:
    tally = _tally(engine, record)
    may_wait = record["cause"] and not (record["shadow"] or _is_too_large(tally, record))
    return int(tally["max_wait_us"]) / MICROSECONDS if may_wait else 0


def _tally(engine: Engine, record: Record) -> Record:
    return engine.state.classes[record["class_id"]]


def _is_too_large(tally: Record, record: Record) -> bool:
    request = record["request"]
    has_source = any(request[field] for field in ("tenant", "src_head", "src_tail"))
    largest = tally["largest_sizes"][int(has_source)]
    largest = min(largest, record["max_per_source"]) if record["in_all_classes"] else largest
    size, limit = record["size"], record["limit"]
    return bool(rule.is_out_of_reach(size, largest, limit, tally["min_slots"], tally["size"]))


def _queue(record: Record) -> str:
    waiting = int(record["waiting"])
    return f", with {count(waiting, 'flow')} of its class waiting" if waiting else ""
