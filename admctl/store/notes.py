"""The small part of the state, which changes seldom: settings, policy and names."""

from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from msgspec import DecodeError, Meta, Struct, ValidationError, convert, field, msgpack
from msgspec.structs import asdict

from admctl.changes import Change
from admctl.config import Name, PoolConfig
from admctl.engine.records import CLASS_IDS, OWNER_IDS
from admctl.learning.step import Step
from admctl.pool import Pool

STOPPED = ""  # as a boot: the journal was closed

Count = Annotated[int, Meta(ge=0, le=1 << 62)]
PositiveCount = Annotated[int, Meta(ge=1, le=1 << 62)]
ClassId = Annotated[int, Meta(ge=0, lt=CLASS_IDS)]
OwnerId = Annotated[int, Meta(ge=1, lt=OWNER_IDS)]


class Learning(Struct):
    step: dict[str, Any]  # the policy's fields beside the step's own
    class_ids: tuple[ClassId, ...]  # in the order of the step's limits
    frozen: bool
    steps_taken: Count
    anchors: dict[Name, tuple[Count, PositiveCount]] = field(default_factory=dict)


class Note(Struct, omit_defaults=True):
    """Each part replaces the one before it. Names add up, as do changes with no `config`."""

    config: PoolConfig | None = None
    policy: Learning | None = None
    classes: dict[ClassId, Name] = field(default_factory=dict)
    owners: dict[OwnerId, Name] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    boot: str | None = None  # of the machine, when the journal was opened
    complete: bool = False  # from here on, this segment needs no older one


# A learner's step may hold numpy's numbers.
_encode = msgpack.Encoder(enc_hook=lambda value: value.tolist()).encode
_decode = msgpack.Decoder(Note).decode


def encode(note: Note) -> bytes:
    """A learner's memory that cannot be stored must not stop the flows from being stored."""
    try:
        return _encode(note)
    except (AttributeError, OverflowError):
        assert note.policy
        note.policy.step["memory"] = {}
        return _encode(note)


def decode(data: memoryview) -> Note | None:
    """None if it makes no sense."""
    try:
        return _decode(data)
    except (DecodeError, ValueError, RecursionError):
        return None


def step_from(stored: dict[str, Any]) -> Step | None:
    """None if it makes no sense."""
    try:
        return convert({**stored, "policy": stored}, Step)
    except ValidationError:
        return None


@cache
def boot() -> str:
    """Changes when the machine restarts, which is when writes still in memory are lost."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return "unknown"


class Notes:
    """Watches a pool for changes that belong in a note."""

    def __init__(self, pool: Pool) -> None:
        self._pool, self._engine = pool, pool.engine
        self._config: PoolConfig | None = None
        self._step: Step | None = None
        self._frozen = pool.frozen
        self._changes_made = 0

    def news(self) -> Note | None:
        """What changed since `mark_stored`."""
        pool, engine = self._pool, self._engine
        new_changes = pool.changes.made - self._changes_made
        if engine.config is not self._config or new_changes > len(pool.changes.latest):
            return self.in_full()
        if pool.step is self._step and pool.frozen == self._frozen and not new_changes:
            return Note(owners=self._new_owners()) if engine.owners.changed else None
        changes = list(islice(reversed(pool.changes.latest), new_changes))
        return Note(policy=self._policy(), owners=self._new_owners(), changes=changes[::-1])

    def mark_stored(self) -> None:
        pool = self._pool
        self._config, self._step, self._frozen = pool.config, pool.step, pool.frozen
        self._changes_made = pool.changes.made
        self._engine.owners.changed.clear()

    def in_full(self, complete: bool = False) -> Note:
        """All but the owners that are stored already, of which there may be very many."""
        return Note(
            config=self._engine.config,
            policy=self._policy(),
            classes=self._engine.classes.names,
            owners=self._new_owners(),
            changes=list(self._pool.changes),
            boot=boot(),
            complete=complete,
        )

    def owners(self, ids: range) -> Note:
        names = self._engine.owners.names
        return Note(owners={id_: names[id_] for id_ in ids if id_ in names})

    def _new_owners(self) -> dict[int, str]:
        return {id_: name for id_, name in self._engine.owners.changed.items() if name}

    def _policy(self) -> Learning:
        pool = self._pool
        step = asdict(pool.step)
        step |= asdict(step.pop("policy"))
        return Learning(
            step, tuple(self._engine.class_ids), pool.frozen, pool.steps_taken, dict(pool.anchors)
        )
