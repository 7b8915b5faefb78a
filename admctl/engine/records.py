"""The records that kernels work on, and the arrays that hold a pool's whole state."""

from typing import NamedTuple

import numpy as np

from admctl.config import MAX_CLASSES
from admctl.core import backlog
from admctl.core.jit import Array, inline
from admctl.core.request import FIVE_TUPLE, REQUEST_DTYPE, RESULT_DTYPE
from admctl.events import EVENT_FIELDS, Cause, Outcome

NONE = -1
NEVER = np.iinfo(np.int64).max

EVENT_DTYPE = np.dtype(EVENT_FIELDS)  # the wire format, for callers that build batches in numpy

# What a row of the flow table holds.
FREE = 0
LIVE = 1  # admitted
LIVE_ADOPTED = 2  # its real start is unknown
SHADOWED = 3  # let through by shadow mode; holds no slot
WAITING_ROW = 4  # only so that it can be found: `older` is its place in `State.waiters`

# 96 bytes, so that a row never spans more than two cache lines.
FLOW = np.dtype(
    [
        ("older", "<i4"),  # neighbours in renewal order, for which see `leases`
        ("newer", "<i4"),  # it also chains the free rows
        ("size", "<i4"),
        ("epoch", "<u2"),  # the low bits of the pool's epoch when it was last heard of
        ("status", "u1"),
        ("changed", "u1"),  # already listed in `State.changed`
        *FIVE_TUPLE,
        ("class_id", "u1"),
        ("owner_id", "<u2"),
        ("id", "<u8"),
        ("tenant", "<u8"),
        ("started_us", "<i8"),
        ("heard_us", "<i8"),
        ("log_index", "<i8"),  # of the entry that let it through
    ],
    align=True,
)
FLOW_BUCKET = np.dtype([("hash", "<u4"), ("value", "<u4")], align=True)  # the value is row + 1
SOURCE_BUCKET = np.dtype([("hash", "<u4"), ("value", "<u4"), ("tag", "<u4")], align=True)
SOURCE_KEY_BYTES = 24
TENANT = np.dtype([("mark", "<u4"), ("cap", "<i4")], align=True)  # a mark is never 0

WAITER = np.dtype(
    [
        ("request", REQUEST_DTYPE),
        ("ticket", "i8"),  # waits are numbered from 1
        ("since_us", "i8"),
        ("patience_us", "i8"),  # how long it may wait in all
        ("class_id", "i8"),
        ("size", "i8"),
        ("source", "i8"),
        ("lane_length", "i8"),  # if it is its lane's head
    ],
    align=True,
)
LINK = np.dtype([("previous", "i4"), ("next", "i4")], align=True)
NODE = np.dtype(  # see `heap`
    [("rank", "i8"), ("tie", "i8"), ("child", "i4"), ("sibling", "i4"), ("before", "i4")],
    align=True,
)
ENDING = np.dtype(
    [("request", REQUEST_DTYPE), ("result", RESULT_DTYPE), ("ticket", "i8"), ("waited_us", "i8")],
    align=True,
)
# The upper bounds of the histogram of waits. One more bucket has the rest.
BUCKET_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0)

CLASS_IDS = 256
CLASS = np.dtype(
    [
        ("limit", "i8"),
        ("soft_limit", "f8"),
        ("lower_limit", "i8"),  # for fair share: the next limit below its own, or NONE
        ("lowest", "i8"),
        ("highest", "i8"),
        ("reward", "f8"),
        ("reward_per_us", "f8"),
        ("size", "i8"),  # of a flow whose request gives none
        ("largest_sizes", "i8", (2,)),  # that could ever fit, without a source and with one
        ("min_slots", "i8"),
        ("max_slots", "i8"),
        ("max_per_source", "i8"),
        ("live", "i8"),  # flows that hold slots
        ("slots", "i8"),
        ("shadowed", "i8"),  # flows that shadow mode let through
        ("shadowed_slots", "i8"),  # that they would hold
        ("refused_slots", "f8"),  # see `quiet`
        ("hold_us", "f8"),
        ("earned", "f8"),  # up to `earned_at_us`
        ("earned_at_us", "i8"),
        ("outcomes", "i8", (max(Outcome) + 1,)),
        ("causes", "i8", (max(Cause) + 1,)),
        ("excused", "i8"),  # refusals for want of room that no target counts
        ("position", "i8"),
        *backlog.FIELDS,
        ("waiting", "i8"),  # from here to `held_by`, see `queue`
        ("lanes", "i8"),
        ("next_waiter", "i8"),
        ("oldest_waiter", "i8"),
        ("sourceless_lane", "i8"),
        ("held_by", "i8"),  # the cause for which the next waiter is still waiting
        ("waits", "i8", (len(BUCKET_SECONDS) + 1,)),  # that have ended, by their length
        ("waited_us", "i8"),
        ("ran_out", "i8"),
        ("callers_left", "i8"),
    ],
    align=True,
)

MAX_FLOWS = 20_000_000  # that hold slots, whatever the capacity
OWNER_IDS = 1 << 16
OWNER = np.dtype([("flows", "i4"), ("waiting", "i4"), ("slots", "i8")], align=True)
# By owner id: end the held flows last heard of before a cutoff, and note the oldest that stays.
SWEEP = np.dtype([("cutoff_us", "i8"), ("oldest_us", "i8"), ("dropped", "i8")], align=True)
LOOK_AHEAD = 32

POOL = np.dtype(
    [
        ("now_us", "i8"),
        ("capacity", "i8"),
        ("occupancy", "i8"),
        ("live", "i8"),
        ("shadowed", "i8"),
        ("most_slots", "i8"),  # the ceiling on occupancy for adopted flows
        ("most_shadowed", "i8"),
        ("lease_us", "i8"),
        ("shadow", "?"),
        ("fair_share", "?"),
        ("caps_sources", "?"),  # over all classes
        ("promised", "i8"),  # all classes' unused min_slots
        ("max_per_source", "i8"),  # over all classes, but for a named tenant
        ("least_cap", "i8"),  # of any source
        ("source_key", "u8", (SOURCE_KEY_BYTES // 8,)),
        ("source_masks", "u8", (3,)),
        ("softness", "f8"),
        ("draws", "u8"),  # the counter behind a soft stairway's random numbers
        ("arrivals", "i8"),
        ("expired", "i8"),
        ("unknown_flows", "i8"),
        ("noticeable", "i8"),  # requests for an unknown flow, or that took one from its owner
        ("shadow_ends", "i8"),  # log entries for the ends of shadowed flows
        ("epoch", "i8"),
        ("last_rejection_us", "i8"),
        ("class_count", "i8"),
        ("class_ids", "u1", (MAX_CLASSES,)),  # in class order
        ("refused_slots", "f8"),  # from here to `turned`, see `quiet`
        ("faded_at_us", "i8"),
        ("fade_every_us", "i8"),
        ("busy_load", "f8"),
        ("busy_at_us", "i8"),
        ("quiet_after_us", "i8"),
        ("quiet", "i8"),
        ("turned", "i8"),
        ("waiting", "i8"),  # flows
        ("max_waiting", "i8"),
        ("gathering", "i8"),  # the position of the first class whose next flow is gathering slots
        ("soonest", "i8"),  # the waiter whose deadline comes first
        ("leaving", "i8"),  # the waiter whose caller has just ended its wait, or NONE
        ("moved_class", "i8"),  # with the next: whose slots changed last
        ("moved_source", "i8"),
        ("tickets", "i8"),
        ("ended", "i8"),  # of `State.endings`
        ("waiters_used", "i8"),
        ("first_free_waiter", "i8"),
        ("oldest", "i8"),
        ("newest", "i8"),
        ("first_free", "i8"),
        ("rows_used", "i8"),  # rows from here on have never been touched
        ("room", "i8"),  # rows that the index is ready for
        ("mask", "i8"),  # see `index`
        ("split", "i8"),
        ("rows_changed", "i8"),
        ("hash_key", "u8", (6,)),
        ("hashes_ahead", "i8", (LOOK_AHEAD,)),  # rings, for the events about to be applied
        ("rows_ahead", "i8", (LOOK_AHEAD,)),
    ],
    align=True,
)


class Claim(NamedTuple):
    """What a flow asks for, or holds."""

    class_id: int
    size: int
    source: int  # see `sources`
    bucket: int  # the source's
    source_slots: int  # that the source holds in the class


class Wait(NamedTuple):
    waited_us: int
    patience_us: int


class Features(NamedTuple):
    """What a pool needs besides its limits."""

    bounds: bool = False  # on classes or sources
    sources: bool = False  # are counted
    waits: bool = False


PLAIN = Features()


class State(NamedTuple):
    pool: Array  # one POOL record
    classes: Array  # CLASS by class id
    flows: Array  # FLOW by row
    flow_buckets: Array  # FLOW_BUCKET; see `index`
    source_buckets: Array  # SOURCE_BUCKET; see `sources`
    tenants: Array  # TENANT; see `tenants`
    changed: Array  # rows written since the store last asked
    owned: Array  # OWNER by owner id
    rejections: Array  # see `retries`
    refusers: Array  # see `refusals`
    refusals: Array
    log: Array  # see `log`
    log_length: Array  # one number: entries ever written
    waiters: Array  # WAITER. The next four go with it, place for place; see `queue`
    turns: Array  # NODE
    deadlines: Array  # NODE
    ages: Array  # LINK
    lanes: Array  # LINK
    endings: Array  # ENDING, of the waits that have ended since they were last taken
    uses: Features


@inline
def is_plain(state: State) -> bool:
    return state.uses == PLAIN


@inline
def as_plain(state: State) -> State:
    """The same state, if it `is_plain`. Steps that are given this compile without the features."""
    return State(*state[:-1], PLAIN)
