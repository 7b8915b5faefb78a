"""One pool's engine: takes its settings, hands batches to the kernels, and reads its counts."""

import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from admctl.config import UNBOUNDED, ClassBounds, PoolConfig, check_owner
from admctl.core import backlog
from admctl.core.errors import BadRequest, LimitExceeded
from admctl.core.jit import Array, Record, for_types_of
from admctl.core.policy import Policy
from admctl.core.request import REQUEST_DTYPE, RESULT_DTYPE
from admctl.engine import (
    batch,
    leases,
    quiet,
    records,
    refusals,
    retries,
    sources,
    tenants,
    waiting,
)
from admctl.engine.classifier import build_classifier
from admctl.engine.ids import Ids
from admctl.engine.log import Buffer, DecisionLog
from admctl.engine.memory import Memory
from admctl.engine.records import MAX_FLOWS, NEVER, NONE, State
from admctl.events import MAX_DSCP, MAX_TIME_US, MICROSECONDS, Cause, Outcome

NO_OWNER = 0

_LEAST_HEADROOM = 1 << 16
_ROWS_PER_SWEEP = 1 << 12
_NO_REQUESTS = np.zeros(0, REQUEST_DTYPE)
_COUNTS = [
    *("earned", "outcomes", "causes", "excused", "waits", "waited_us", "ran_out", "callers_left"),
    *(name for name, _ in backlog.FIELDS),
]
_FAULTS = {
    batch.BAD_OP: "has op {op}; use 1 (admit), 2 (release), 3 (renew) or 4 (adopt)",
    batch.BAD_CLASS: "has class {class_number}, but the pool has only {class_count} classes",
    batch.BAD_DSCP: f"has DSCP {{dscp}}, over {MAX_DSCP} (DSCP is ToS >> 2)",
    batch.BAD_TIME: f"has a time_us over {MAX_TIME_US}",
    batch.BAD_WAIT: "has a wait_seconds that is negative or not a number",
    batch.EMPTY_FLOW: "has an empty flow; give it addresses, ports, an id or a key",
}


def _word(field: str) -> int:
    return records.POOL.fields[field][1] // 8  # type: ignore[index]


# Places in `Engine.words`.
NOW_US, OCCUPANCY, ARRIVALS, ROWS_USED, ROWS_CHANGED = map(
    _word, ("now_us", "occupancy", "arrivals", "rows_used", "rows_changed")
)
NOTICEABLE, _TURNED = _word("noticeable"), _word("turned")
WAITING, ENDED = _word("waiting"), _word("ended")


class ClassCounts(NamedTuple):
    live: int  # flows that hold slots
    slots: int
    shadowed: int  # flows that run only because of shadow mode
    shadowed_slots: int
    earned: float
    outcomes: dict[Outcome, int]
    causes: dict[Cause, int]  # of its refusals
    excused: int  # refusals for lack of room that count against no target
    waiting: int  # flows, now
    waits: list[int]  # that have ended, counted by `records.BUCKET_SECONDS`
    waited_seconds: float  # their sum
    ran_out: int  # those of them that reached their deadline
    callers_left: int  # and those that their callers ended


class Owned(NamedTuple):
    flows: int = 0
    waiting: int = 0
    slots: int = 0


def private_buffer(size: int) -> Buffer:
    return np.zeros(size, np.uint8)


class Engine:
    def __init__(
        self,
        config: PoolConfig,
        seed: int = 0,
        log_buffer: Callable[[int], Buffer] = private_buffer,
    ) -> None:
        """`seed` drives a soft stairway. `log_buffer` gives the log so many zeroed bytes."""
        self.memory = Memory(config.most_flows, log_buffer)
        self._pool = pool = self.state.pool[0]
        # The same record, for what every call reads: numpy takes ten times as long to find a field.
        self.words = self.state.pool.view(np.int64).data
        pool["last_rejection_us"] = -retries.RETRY_WINDOW_US
        pool["draws"] = (seed << 40) % 2**64
        pool["hash_key"] = [secrets.randbits(64) for _ in pool["hash_key"]]
        self.source_key = secrets.token_bytes(records.SOURCE_KEY_BYTES)
        self._counted_by: tuple[int, ...] = ()  # the settings, if sources are counted
        self._pending_owner_ids: set[int] = set()
        self.owners = Ids("owners", records.OWNER_IDS, self._owner_ids_in_use)
        self.owners.assign("", NO_OWNER)
        self._endings = bytearray()
        self.class_ids: list[int] = []
        self.classes = Ids("classes", records.CLASS_IDS, self._class_ids_in_use)
        self.configure(config)
        self.watch(quiet.Watch())

    @property
    def state(self) -> State:
        return self.memory.state

    @property
    def log(self) -> DecisionLog:
        return self.memory.log

    # Settings

    def configure(self, config: PoolConfig) -> None:
        """Take new settings, keeping flows, counts and the log. Limits go back to their start.

        Waiting flows keep their places, and are not served until the next `enforce`.
        """
        self._settle_earnings()
        self._assign_class_ids(config.class_names)
        waiters = self._leave_queue()
        self.config = config
        uses = records.Features(
            bounds=config.has_class_bounds or config.counts_sources or config.capacity > MAX_FLOWS,
            sources=config.counts_sources,
            waits=config.has_waits or len(waiters) > 0,
        )
        self.memory.state = self.state._replace(uses=uses)
        self.classifier = build_classifier(config, self.class_ids)
        pool, classes, ids = self._pool, self.state.classes, self.class_ids
        pool["capacity"], pool["shadow"] = config.capacity, config.shadow
        pool["class_count"], pool["class_ids"][: len(ids)] = len(ids), ids
        pool["most_slots"] = config.capacity + max(config.capacity, _LEAST_HEADROOM)
        pool["most_shadowed"] = min(pool["most_slots"], MAX_FLOWS)
        pool["lease_us"] = round(config.lease_seconds * MICROSECONDS)
        classes["reward"][ids] = [each.reward for each in config.classes]
        classes["reward_per_us"][ids] = [
            each.reward_per_second / MICROSECONDS for each in config.classes
        ]
        classes["size"][ids], classes["largest_sizes"][ids] = config.sizes, config.largest_sizes
        self._set_bounds(config)
        classes["lowest"][ids], classes["highest"][ids] = config.bounds
        classes["position"][ids], pool["max_waiting"] = range(len(ids)), config.max_waiting
        backlog.configure(classes, ids, config)
        self.enforce(Policy(config.starting_limits))
        self.memory.expect(config.most_flows)
        if len(waiters):
            batch.requeue(self.state, waiters, True)

    def _leave_queue(self) -> Array:
        """Empty the queue, whose order depends on the settings. Returns its waiters by age."""
        if not self.waiting_flows:
            return np.zeros(0, np.int64)
        rows = self.state.flows[: self.rows_used]
        waiters = rows["older"][rows["status"] == records.WAITING_ROW].astype(np.int64)
        waiters = waiters[np.argsort(self.state.waiters["ticket"][waiters])]
        batch.requeue(self.state, waiters, False)
        return waiters

    def _set_bounds(self, config: PoolConfig) -> None:
        pool, classes = self._pool, self.state.classes
        # A removed class is promised nothing, and its flows may not grow.
        classes[["min_slots", "limit", "lowest", "highest"]] = 0
        classes[["max_slots", "max_per_source"]] = UNBOUNDED
        classes[list(ClassBounds._fields)][self.class_ids] = list(config.class_bounds)
        pool["promised"] = np.maximum(classes["min_slots"] - classes["slots"], 0).sum()
        pool["fair_share"] = config.fair_share
        pool["source_masks"] = sources.masks(config.source_prefixes)
        self._set_caps(config)
        counted_by = (*config.source_prefixes, config.caps_sources) if config.counts_sources else ()
        if counted_by != self._counted_by:
            self._counted_by = counted_by
            self.memory.forget_sources()
            if counted_by and self.rows_used:
                sources.count_all(self.state)

    def _set_caps(self, config: PoolConfig) -> None:
        pool, (*caps, usual) = self._pool, config.source_caps
        pool["caps_sources"] = config.caps_sources
        pool["max_per_source"], pool["least_cap"] = usual, min(config.source_caps)
        named, marks = np.zeros(len(caps), REQUEST_DTYPE), np.zeros(len(caps), np.uint32)
        named["tenant"], named["size"] = np.array(config.tenant_ids, np.uint64), caps
        self.memory.state = self.state._replace(tenants=tenants.new_table(len(caps)))
        if caps:
            tenants.fill(self.state, named, marks)
        self.tenant_marks = tuple(marks.tolist())

    @property
    def source_key(self) -> bytes:
        """Stored, so that a source keeps its mark in the log. Set it before there are flows."""
        return bytes(self._pool["source_key"])

    @source_key.setter
    def source_key(self, key: bytes) -> None:
        self._pool["source_key"] = np.frombuffer(key, np.uint64)

    def enforce(self, policy: Policy) -> None:
        self.state.classes["limit"][self.class_ids] = limits = policy.clamped(self.config)
        if self.config.fair_share:
            ranked = np.array([NONE, *sorted(limits)])
            lower = ranked[ranked.searchsorted(limits) - 1]
            lower[list(policy.flooded)] = NONE
            self.state.classes["lower_limit"][self.class_ids] = lower
        self.state.classes["soft_limit"][self.class_ids] = policy.limits
        self._pool["softness"] = policy.softness
        self._serve()

    def watch(self, watch: quiet.Watch) -> None:
        pool, classes = self._pool, self.state.classes
        if pool["fade_every_us"] == NEVER:  # they were not decaying, so they are stale
            pool["refused_slots"] = classes["refused_slots"] = 0
        pool["busy_load"], pool["quiet_after_us"] = watch.busy_load, watch.quiet_after_us
        pool["quiet"], pool["turned"], pool["fade_every_us"] = watch.is_quiet, False, NEVER
        if watch.holds_us:
            classes["hold_us"][self.class_ids] = watch.holds_us
            pool["fade_every_us"] = min(*watch.holds_us, MAX_TIME_US) // quiet.FADES_PER_HOLD

    def turns(self) -> bool:
        """True if the pool has switched between quiet and busy."""
        return quiet.turns(self.state)

    # Requests

    @cached_property
    def _accept(self) -> Callable[[Array, int, int, bool], tuple[int, int]]:
        return for_types_of(batch.accept, _NO_REQUESTS, 0, 0, False)

    @cached_property
    def _decide(self) -> Callable[..., int]:
        arrays = _NO_REQUESTS, np.zeros(0, RESULT_DTYPE)
        return for_types_of(batch.decide, self.state, self.classifier, *arrays, 0, 0, 0)

    @cached_property
    def _settle(self) -> Callable[[State, int, int], tuple[int, int]]:
        return for_types_of(waiting.settle, self.state, 0, 0)

    def accept(self, requests: Array, owner: str, timed: bool) -> None:
        """Put a batch in its owner's name, or refuse it whole if any request is malformed."""
        at, fault = self._accept(requests, self.owner_id(owner), len(self.class_ids), timed)
        if fault:
            problem = self.fault_text(requests[at], fault)
            raise BadRequest(f"Event {at + 1} of {len(requests)} {problem}.")

    def fault_text(self, request: Record, fault: int) -> str:
        """What is wrong with a request, worded to follow a subject such as "The request"."""
        fields = {name: request[name] for name in ("op", "class_number", "dscp")}
        return _FAULTS[fault].format(class_count=len(self.class_ids), **fields)

    def owner_id(self, owner: str) -> int:
        """The id to put in a request. No other name is given it before `forget_idle_owners`."""
        if not owner:
            return NO_OWNER
        check_owner(owner)
        self._pending_owner_ids.add(owner_id := self.owners.get(owner))
        return owner_id

    def forget_idle_owners(self) -> None:
        self._pending_owner_ids.clear()

    def decide(
        self,
        requests: Array,
        results: Array,
        start: int = 0,
        now_us: int = batch.BY_EVENTS,
        pause_at_arrivals: int = NEVER,
    ) -> int:
        """Fill in zeroed results from `start` to the end or the pause; return where it stopped."""
        while True:
            start = self._decide(
                self.memory.state,
                self.classifier,
                requests,
                results,
                start,
                now_us,
                pause_at_arrivals,
            )
            if self.words[ENDED]:
                self._set_endings_aside()
            if start == len(requests) or self.arrivals >= pause_at_arrivals or self.has_turned:
                return start
            if not self.memory.has_free_row:
                self.memory.grow()

    def expire(self, now_us: int, most: int) -> int:
        """Move time on, and end overdue waits and up to `most` lapsed leases. Returns how many."""
        return self._settle(self.state, max(self.now_us, now_us), most)[0]

    def next_due_us(self) -> int:
        """When a lease will next lapse, or a wait run out."""
        return self._settle(self.state, self.now_us, 0)[1]

    def _serve(self) -> None:
        if self.waiting_flows:
            self._settle(self.state, self.now_us, 0)

    @property
    def has_endings(self) -> bool:
        return bool(self._endings or self.words[ENDED])

    def take_endings(self) -> Array:
        """The waits that have ended since the last call, in order, as `records.ENDING`s."""
        self._set_endings_aside()
        endings, self._endings = self._endings, bytearray()
        return np.frombuffer(endings, records.ENDING)

    def _set_endings_aside(self) -> None:
        self._endings += self.state.endings[: self.words[ENDED]].tobytes()
        self.words[ENDED] = 0

    def foresee(self, request: Record = None, sizes: Mapping[int, int] = {}) -> Array:
        """What the rule would say now, in each class, to a new flow like `request`.

        Without one, the flow has no source. `sizes` overrides classes' sizes, by class id. The
        answers are `refusals.REFUSAL` records, whose cause is NONE where it would be admitted.
        """
        requests = np.zeros(len(self.class_ids), REQUEST_DTYPE)
        if request is not None:
            requests[:] = request
        requests["size"] = [sizes.get(class_id, 0) for class_id in self.class_ids]
        foreseen = np.zeros(len(requests), refusals.REFUSAL)
        batch.foresee(self.state, requests, np.array(self.class_ids), foreseen)
        return foreseen

    def begin_epoch(self) -> int:
        """Returns an epoch for `drop_unheard`, which will spare the flows heard of from now on."""
        self._pool["epoch"] += 1
        return int(self._pool["epoch"])

    def drop_unheard(self, owner: str, epoch: int) -> Iterator[int]:
        """Drop the owner's flows from before `epoch`, yielding a count after each short stretch."""
        for start in range(0, self.rows_used, _ROWS_PER_SWEEP):
            owner_id = self.owners.by_name.get(owner, NONE)
            count = batch.drop_unheard(self.state, owner_id, epoch, start, start + _ROWS_PER_SWEEP)
            self._serve()
            yield count

    def drop_lapsed(self, sweep: Array) -> Iterator[int]:
        """Carry out a `records.SWEEP`, yielding a count after each short stretch."""
        for start in range(0, self.rows_used, _ROWS_PER_SWEEP):
            count = batch.drop_lapsed(self.state, sweep, start, start + _ROWS_PER_SWEEP)
            self._serve()
            yield count

    def holding_owners(self) -> dict[str, int]:
        """The owners that have held flows, each with their hold."""
        flows = self.state.flows[: self.rows_used]
        holds = np.zeros(records.OWNER_IDS, np.int64)
        of_flows = leases.holds_of(flows) * (flows["status"] != records.FREE)
        holds[flows["owner_id"][of_flows > 0]] = of_flows[of_flows > 0]
        return {self.owners.names[id_]: int(holds[id_]) for id_ in np.flatnonzero(holds).tolist()}

    def drop(self, rows: Array) -> int:
        """Evict the flows in these rows of the table. Returns how many of them held slots."""
        count = batch.drop(self.state, np.array(rows, np.int64))
        self._serve()
        return count

    def restore(
        self, flows: Array, now_us: int, classes: Mapping[int, str], owners: Mapping[int, str]
    ) -> None:
        """Take over stored rows, each at its row number, in an engine that has no flows yet.

        `classes` and `owners` name the ids in the rows.
        """
        self.memory.load(flows)
        self._pool["now_us"] = self.state.classes["earned_at_us"] = now_us
        self._pool["busy_at_us"] = now_us  # refusals are not stored, so quiet is judged afresh
        self.state.classes["reward_per_us"] = 0
        self.classes.clear()
        for ids, names in ((self.classes, classes), (self.owners, owners)):
            for id_, name in names.items():
                ids.assign(name, id_)
        self._counted_by = ()
        self.configure(self.config)

    # Readings

    @property
    def now_us(self) -> int:
        return self.words[NOW_US]

    @property
    def occupancy(self) -> int:
        return self.words[OCCUPANCY]

    @property
    def load(self) -> int:
        """The slots that all running flows take: over `occupancy` by those shadow mode let in."""
        return self.occupancy + int(self.state.classes["shadowed_slots"].sum())

    @property
    def offered_load(self) -> float:
        """Occupancy, plus the slots that refused flows would still hold. See `quiet`."""
        return self.occupancy + float(self._pool["refused_slots"])

    @property
    def waiting_flows(self) -> int:
        return self.words[WAITING]

    @property
    def live_flows(self) -> int:
        return int(self._pool["live"])

    @property
    def shadowed_flows(self) -> int:
        return int(self._pool["shadowed"])

    @property
    def arrivals(self) -> int:
        """Flows that asked for a slot, retries aside."""
        return self.words[ARRIVALS]

    @property
    def has_turned(self) -> bool:
        """Whether a kernel has stopped because the pool turned quiet or busy."""
        return bool(self.words[_TURNED])

    @property
    def shadow_ends(self) -> int:
        return int(self._pool["shadow_ends"])

    @property
    def expired(self) -> int:
        return int(self._pool["expired"])

    @property
    def unknown_flows(self) -> int:
        return int(self._pool["unknown_flows"])

    @property
    def rows_used(self) -> int:
        return self.words[ROWS_USED]

    @property
    def limits(self) -> dict[str, int]:
        limits = self.state.classes["limit"][self.class_ids].tolist()
        return dict(zip(self.config.class_names, limits, strict=True))

    def owned_by(self, owner: str) -> Owned:
        id_ = self.owners.by_name.get(owner)
        return Owned(*self.state.owned[id_].item()) if id_ else Owned()

    def counts(self) -> dict[str, ClassCounts]:
        self._settle_earnings()
        return {
            name: ClassCounts(
                int(tally["live"]),
                int(tally["slots"]),
                int(tally["shadowed"]),
                int(tally["shadowed_slots"]),
                float(tally["earned"]),
                dict(zip(Outcome, tally["outcomes"][1:].tolist(), strict=True)),
                dict(zip(list(Cause)[1:], tally["causes"][1:].tolist(), strict=True)),
                int(tally["excused"]),
                int(tally["waiting"]),
                tally["waits"].tolist(),
                int(tally["waited_us"]) / MICROSECONDS,
                int(tally["ran_out"]),
                int(tally["callers_left"]),
            )
            for name, tally in zip(
                self.config.class_names, self.state.classes[self.class_ids], strict=True
            )
        }

    def _settle_earnings(self) -> None:
        classes = self.state.classes
        elapsed_us = self.now_us - classes["earned_at_us"]
        classes["earned"] += classes["reward_per_us"] * classes["slots"] * elapsed_us
        classes["earned_at_us"] = self.now_us

    def _assign_class_ids(self, names: Sequence[str]) -> None:
        previous = self.class_ids
        self.class_ids = [self.classes.by_name.get(name, NONE) for name in names]
        if self.class_ids.count(NONE) > np.count_nonzero(self._class_ids_in_use() == 0):
            self.class_ids = previous
            raise LimitExceeded(
                f"A pool can know {records.CLASS_IDS} classes, counting removed ones that still "
                "have live flows. Wait for those flows to end."
            )
        for position, name in enumerate(names):
            if self.class_ids[position] == NONE:
                self.class_ids[position] = self.classes.get(name)
                self.state.classes[_COUNTS][self.class_ids[position]] = 0

    def _class_ids_in_use(self) -> Array:
        classes = self.state.classes
        in_use: Array = classes["live"] + classes["shadowed"] + classes["waiting"]
        in_use[[id_ for id_ in self.class_ids if id_ != NONE]] = 1
        return in_use

    def _owner_ids_in_use(self) -> Array:
        in_use: Array = self.state.owned["flows"] + self.state.owned["waiting"]
        in_use[[NO_OWNER, *self._pending_owner_ids]] = 1
        return in_use
