"""The small part of the state, which changes seldom: settings, limits and names.

What is stored has a schema of its own. Settings and the learner's step are kept as plain tables,
and turned into today's classes as far as they go, so that a key which has come or gone since loses
nothing else.
"""

import math
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from msgspec import DecodeError, Meta, Struct, ValidationError, convert, field, msgpack, to_builtins
from msgspec.structs import asdict

from admctl.config import ClassConfig, Name, PoolConfig
from admctl.core.policy import Policy
from admctl.engine.records import CLASS_IDS, NEVER, OWNER_IDS, SOURCE_KEY_BYTES
from admctl.learning.iga.memory import Memory
from admctl.learning.step import Episodes, Step
from admctl.pool.capacity import Capacity
from admctl.pool.limit_history import Change
from admctl.pool.pool import Pool

STOPPED = ""  # in place of a boot id: the journal was closed cleanly
_ESSENTIALS = (*Policy.__struct_fields__, "reason")  # kept if the whole step is unusable
_LEAST = ("limits", "reason")

Table = dict[str, Any]
Count = Annotated[int, Meta(ge=0, le=1 << 62)]
PositiveCount = Annotated[int, Meta(ge=1, le=1 << 62)]
ClassId = Annotated[int, Meta(ge=0, lt=CLASS_IDS)]
OwnerId = Annotated[int, Meta(ge=1, lt=OWNER_IDS)]
SourceKey = Annotated[bytes, Meta(min_length=SOURCE_KEY_BYTES, max_length=SOURCE_KEY_BYTES)]


class Learning(Struct):
    step: Table  # the policy's fields beside the step's own
    class_ids: tuple[ClassId, ...]  # in the order of the step's limits
    frozen: bool
    steps_taken: Count
    lifted: bool = False
    anchors: dict[Name, tuple[Count, PositiveCount]] = field(default_factory=dict)
    capacity: Capacity = field(default_factory=Capacity)

    def __post_init__(self) -> None:
        """Format 2 stored lifted limits as a step, with the learnt one inside it."""
        learnt = self.step.get("suspended")
        if not self.frozen and isinstance(learnt, dict) and isinstance(learnt.get("policy"), dict):
            self.step, self.lifted = learnt | learnt["policy"], True


class Metadata(Struct, omit_defaults=True):
    """A frame's update. Each field replaces the stored one, but names are merged in.

    `changes` are appended to the history, or replace it if there is a `config`.
    """

    config: Table | None = None
    learning: Learning | None = field(default=None, name="policy")
    classes: dict[ClassId, Name] = field(default_factory=dict)
    owners: dict[OwnerId, Name] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    source_key: SourceKey | None = None
    boot: str | None = None  # the machine's boot id when the journal was opened
    complete: bool = False  # from here on, this segment needs no older one


class _ClassOutline(Struct):
    name: str
    limit: int | None = None


class _Outline(Struct):
    """The few settings that are needed to carry limits over."""

    name: str
    capacity: int
    classes: list[_ClassOutline] = field(name="class")


# A learner's step may hold numpy's numbers.
_encode = msgpack.Encoder(enc_hook=lambda value: value.tolist()).encode
_decode = msgpack.Decoder(Metadata).decode


def encode(metadata: Metadata) -> bytes:
    """A learner's memory that cannot be stored must not stop the flows from being stored."""
    try:
        return _encode(metadata)
    except (AttributeError, OverflowError):
        assert metadata.learning
        metadata.learning.step = {key: metadata.learning.step[key] for key in _ESSENTIALS}
        return _encode(metadata)


def decode(data: memoryview) -> Metadata | None:
    """None if it is malformed."""
    try:
        return _decode(data)
    except (DecodeError, ValueError, RecursionError):
        return None


def config_from(stored: Table) -> PoolConfig | None:
    """The settings without keys that are unknown today; failing that, their outline; or None."""
    with suppress(ValidationError):
        classes = [_known(each, ClassConfig) for each in convert(stored.get("class"), list[Table])]
        return convert({**_known(stored, PoolConfig), "class": classes}, PoolConfig)
    with suppress(ValidationError):
        return convert(to_builtins(convert(stored, _Outline)) | {"keep_order": False}, PoolConfig)
    return None


def _known(table: Table, section: type[Struct]) -> Table:
    return {key: table[key] for key in section.__struct_encode_fields__ if key in table}


def step_from(stored: Table, class_count: int) -> Step | None:
    """The step; failing that, its policy or just its limits, and its reason; or None."""
    stored = stored | {"memory": _memory_from(stored.get("memory"))}
    for keys in (stored, _ESSENTIALS, _LEAST):
        kept = {key: stored[key] for key in keys if key in stored}
        with suppress(ValidationError):
            step = convert({**kept, "policy": kept}, Step)
            if _is_sound(step, class_count):
                return step
    return None


def _memory_from(stored: Any) -> object:
    """None if it has another version's shape: the learner then reviews the log afresh."""
    with suppress(ValidationError, TypeError):
        # Formats 1 and 2 did not say whose memory it was. Only the papers' learners need theirs.
        return convert({"type": "episodes"} | stored, Memory | Episodes)
    return None


def _is_sound(step: Step, class_count: int) -> bool:
    estimates = (each for each in (step.arrival_rates, step.mean_holds, step.ended_holds) if each)
    return (
        step.policy.is_valid_for(class_count)
        and all(len(each) == class_count for each in estimates)
        and all(map(math.isfinite, step.ended_holds))
        and step.wait_arrivals < NEVER // 2
    )


@cache
def boot() -> str:
    """Changes when the machine restarts, which is when writes still in memory are lost."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return "unknown"


class MetadataWatcher:
    """Finds the changes to a pool's metadata that have yet to be stored."""

    def __init__(self, pool: Pool) -> None:
        self._pool, self._engine = pool, pool.engine
        self._config: PoolConfig | None = None
        self._step: Step | None = None
        self._flags = _flags_of(pool)
        self._changes_made = 0

    def unstored(self) -> Metadata | None:
        """What changed since `mark_stored`."""
        pool, engine = self._pool, self._engine
        new_changes = pool.changes.made - self._changes_made
        if pool.settings is not self._config or new_changes > len(pool.changes.latest):
            return self.in_full()
        is_same = pool.step is self._step and _flags_of(pool) == self._flags
        if is_same and not new_changes:
            return Metadata(owners=self._new_owners()) if engine.owners.changed else None
        changes = list(islice(reversed(pool.changes.latest), new_changes))
        return Metadata(learning=self._learning(), owners=self._new_owners(), changes=changes[::-1])

    def mark_stored(self) -> None:
        pool = self._pool
        self._config, self._step, self._flags = pool.settings, pool.step, _flags_of(pool)
        self._changes_made = pool.changes.made
        self._engine.owners.changed.clear()

    def in_full(self, complete: bool = False) -> Metadata:
        """All but the owners that are stored already, of which there may be very many."""
        return Metadata(
            config=self._settings(),
            learning=self._learning(),
            classes=self._engine.classes.names,
            owners=self._new_owners(),
            changes=list(self._pool.changes),
            source_key=self._engine.source_key,
            boot=boot(),
            complete=complete,
        )

    def owners(self, ids: range) -> Metadata:
        names = self._engine.owners.names
        return Metadata(owners={id_: names[id_] for id_ in ids if id_ in names})

    def _settings(self) -> Table:
        table: Table = to_builtins(self._pool.settings)
        return table

    def _new_owners(self) -> dict[int, str]:
        return {id_: name for id_, name in self._engine.owners.changed.items() if name}

    def _learning(self) -> Learning:
        pool = self._pool
        step = asdict(pool.step)
        step |= asdict(step.pop("policy"))
        ids = tuple(self._engine.class_ids)
        return Learning(
            step, ids, pool.frozen, pool.steps_taken, pool.lifted, dict(pool.anchors), pool.capacity
        )


def _flags_of(pool: Pool) -> tuple[object, ...]:
    return pool.frozen, pool.lifted, pool.capacity
