import json
import shutil
import struct
import tomllib
from contextlib import closing, suppress
from itertools import count
from unittest import mock

import msgspec
import pytest
import xxhash
from msgspec.structs import replace

from admctl.config import PoolConfig
from admctl.core.policy import Policy
from admctl.engine import log
from admctl.events import MICROSECONDS, Cause, Op, Outcome, pack_address
from admctl.learning.step import Episodes, Step
from admctl.pool.capacity import Capacity
from admctl.pool.pool import Pool
from admctl.store import layout, metadata
from admctl.store.folder import StateError, StateFolder
from admctl.store.journal import Journal, Upkeep
from admctl.store.recovery import Recovery
from tests.engine.model import Flow, flows_in
from tests.engine.tools import check_consistent, event, identities, release, whole_log
from tests.store.disk import Disk, Killed, SteppedFolder
from tests.store.sample import CALL, DOWNLOAD, SAMPLES, SETTINGS, SIZE, TENANT, write


def copied(name, tmp_path):
    return shutil.copytree(SAMPLES / name, tmp_path / "state")


@pytest.fixture(params=layout.FORMATS)
def sample(request, tmp_path):
    (path,) = copied(f"format-{request.param}", tmp_path).iterdir()
    return path


def test_the_stored_sample_opens(sample):
    version = layout.version_in(sample.read_bytes()[:16])
    is_first = version == 1
    resizes = [
        (6_000_000, 0, 5, 2, 0, log.GROWN, Cause.NONE, 1),
        (6_000_000, 0, 6, 3, 0, log.SHRUNK, Cause.NONE, 1),
    ] * (version > 2)
    size, tenant = (1, 0) if is_first else (SIZE, TENANT)
    refused = (log.REJECTED, Cause.LIMIT, 1) if is_first else (log.SHADOWED, Cause.FULL, SIZE)
    with (
        closing(StateFolder(sample.parent)) as folder,
        closing(Journal(Recovery(folder, Pool(SETTINGS)))) as journal,
    ):
        pool = journal.pool
        assert journal.losses == []
        flows = event(Op.ADMIT, 7, **CALL) + event(Op.ADMIT, 0, **DOWNLOAD) + event(Op.ADMIT, 9)
        assert list(map(flows_in(pool.engine).get, identities(flows))) == [
            Flow("gold", "east", 6 * MICROSECONDS, has_slot=True),
            Flow("bulk", "", 2 * MICROSECONDS, has_slot=True),
            Flow("bulk", "", 4 * MICROSECONDS, has_slot=False, size=size, tenant=tenant),
        ]
        assert (pool.engine.occupancy, pool.engine.limits) == (2, {"gold": 3, "bulk": 1})
        assert (pool.frozen, pool.steps_taken) == (True, 1)
        assert pool.step.memory == (Episodes(3) if version > 2 else None)
        assert pool.changes[-1].reason == "Gold is worth more."
        assert release(pool, 7, at=10, **CALL) == Outcome.RELEASED
        assert whole_log(pool)[list(log.ENTRY.names[:8])].tolist() == [
            (1_000_000, 0, 0, 0, 0, log.ADMITTED, Cause.NONE, 1),
            (2_000_000, 0, 0, 1, 1, log.ADOPTED, Cause.NONE, 1),
            (3_000_000, 0, 0, 2, 1, log.ADMITTED, Cause.NONE, 1),
            (4_000_000, 0, 0, 3, 1, *refused),
            (5_000_000, 2_000_000, 2, 3, 1, log.RELEASED, Cause.NONE, 1),
            *resizes,
            (10_000_000, 9_000_000, 5 + len(resizes), 2, 0, log.RELEASED, Cause.NONE, 1),
        ]


def test_the_sample_can_be_read_from_the_documented_layout_alone():
    (sample,) = (SAMPLES / "format-3").iterdir()
    content, rows, updates, details = sample.read_bytes(), {}, [], []
    assert sample.name == f"pool-uplink-{xxhash.xxh32_hexdigest(b'uplink')}.000000001.journal"
    assert content[:16] == b"admctl\r\n\3\0\0\0" + xxhash.xxh32_digest(b"\3\0\0\0")[::-1]
    content = content[16:]
    while content:
        marker, size, checksum = struct.unpack_from("<4sIQ", content)
        frame, content = content[:size], content[size:]
        assert (marker.hex(), checksum) == ("ad4dc72f", xxhash.xxh3_64_intdigest(frame[16:], 1))
        entries, held, freed, _, entry_details, row_details = struct.unpack_from("<6I", frame, 40)
        rows_at = 64 + 22 * entries
        freed_at = rows_at + 77 * held
        for row in struct.iter_unpack("<16s16sHHBBHQqqqIB", frame[rows_at:freed_at]):
            rows[row[-2]] = row
        for number in struct.unpack_from(f"<{freed}I", frame, freed_at):
            del rows[number]
        row_details_at = freed_at + 4 * freed + 12 * entry_details
        metadata_at = row_details_at + 12 * row_details
        details += struct.iter_unpack("<iQ", frame[row_details_at:metadata_at])
        updates.append(frame[metadata_at:])
    addresses = map(pack_address, (CALL["src"], CALL["dst"]))
    assert rows[0] == (*addresses, 5060, 5061, 17, 0, 1, 7, 1_000_000, 6_000_000, 0, 0, 1)
    assert sorted(rows) == [0, 1, 3]
    assert (SIZE, TENANT) in details
    assert msgspec.msgpack.decode(updates[0])["classes"] == {0: "gold", 1: "bulk"}


def test_an_older_format_is_replaced_by_a_snapshot_that_holds_the_same(sample):
    def opened():
        with (
            closing(StateFolder(sample.parent)) as folder,
            closing(Journal(Recovery(folder, Pool(SETTINGS)))) as journal,
        ):
            pool = journal.pool
            return flows_in(pool.engine), whole_log(pool).tolist(), pool.step, journal.losses

    before = opened()
    versions = [layout.version_in(each.read_bytes()[:16]) for each in sample.parent.iterdir()]
    assert versions == [layout.VERSION]
    assert opened() == before


def test_a_newer_format_is_refused_and_left_untouched(sample):
    newer = sample.with_name(sample.name.replace("1.journal", "2.journal"))
    newer.write_bytes(layout.file_header(layout.VERSION + 1) + b"from the future")
    sample.write_bytes(sample.read_bytes()[:-1])
    before = {path: path.read_bytes() for path in sample.parent.iterdir()}
    with closing(StateFolder(sample.parent)) as folder, pytest.raises(StateError, match="format 4"):
        Journal(Recovery(folder, Pool(SETTINGS)))
    assert {path: path.read_bytes() for path in sample.parent.iterdir()} == before


def test_a_flipped_bit_in_the_version_is_damage_and_costs_no_flow(sample):
    content = bytearray(sample.read_bytes())
    content[8] ^= 2
    sample.write_bytes(content)
    with (
        closing(StateFolder(sample.parent)) as folder,
        closing(Journal(Recovery(folder, Pool(SETTINGS)))) as journal,
    ):
        assert journal.losses
        assert journal.pool.engine.occupancy == 2


def assert_starts_with(records, released):
    """An older format has only the first few fields of each record."""
    assert [list(each[: len(released[0])]) for each in records] == released


def assert_all_is_as_released(journal, released):
    pool, engine = journal.pool, journal.pool.engine
    assert journal.losses == []
    flows = sorted([key[-1], *flow] for key, flow in flows_in(engine).items())
    assert_starts_with(flows, released["flows"])
    assert_starts_with(whole_log(pool).tolist(), released["log"])
    assert_starts_with(pool.changes, released["changes"])
    assert (engine.limits, pool.steps_taken) == (released["limits"], released["steps_taken"])
    if "policy" in released:
        assert pool.policy == msgspec.convert(released["policy"], Policy)
    assert pool.frozen
    check_consistent(engine)


@pytest.mark.parametrize(
    ("name", "fair_share"),
    [
        ("format-1-learnt", False),
        ("format-1-learnt", True),
        ("format-2-learnt", False),
        ("format-2-soft", False),
    ],
)
def test_a_kill_at_any_point_of_a_migration_loses_nothing(tmp_path, name, fair_share):
    """Each start gets a little further than the last, until one gets to the end.

    The release that had the format wrote each sample, and listed what it held in the JSON file: a
    pool learnt from overload, was frozen, and was killed in mid-snapshot.
    """
    released = json.loads((SAMPLES / f"{name}.json").read_text())
    config = msgspec.convert(tomllib.loads(released["settings"]), PoolConfig)
    path, config = copied(name, tmp_path), replace(config, fair_share=fair_share)

    def start(folder):
        return Journal(Recovery(folder, Pool(config)), upkeep=Upkeep(slice_bytes=1000))

    with Disk().mounted() as disk:
        for kills in count():
            disk.bytes_until_killed = 1499 * kills
            with closing(SteppedFolder(path)) as folder, suppress(Killed):
                journal = start(folder)
                assert_all_is_as_released(journal, released)
                journal.close()
                folder.settle()
                break
        disk.bytes_until_killed = None
        assert kills > 10
        assert [layout.version_in(each.read_bytes()[:16]) for each in path.iterdir()] == [3]
        with closing(SteppedFolder(path)) as folder:
            journal = start(folder)
            assert_all_is_as_released(journal, released)
    memory = journal.pool.step.memory
    assert memory.batches > 0 if config.learner == "sage" else memory is None
    journal.pool.frozen = False
    journal.pool.learn()
    assert journal.pool.step.memory


@pytest.mark.parametrize(
    ("settings_keys", "class_keys", "step_keys", "memory"),
    [
        ({"colour": 1}, {"shape": 2}, {"mood": 3}, Episodes(3)),
        ({"learner": "one to come"}, {"dscp": "of another type"}, {}, None),
        ({}, {}, {"wait_arrivals": "of another type"}, None),
        ({}, {}, {"memory": {"type": "iga", "plan": "?"}}, None),
        ({}, {}, {"memory": 7}, None),
    ],
)
def test_keys_from_another_version_lose_no_frozen_limits(
    tmp_path, settings_keys, class_keys, step_keys, memory
):
    encode = metadata.encode

    def as_another_version(update):
        if update.config:
            classes = [each | class_keys for each in update.config["class"]]
            update.config = update.config | settings_keys | {"class": classes}
        if update.learning:
            update.learning.step |= step_keys
        return encode(update)

    with mock.patch.object(metadata, "encode", as_another_version):
        write(tmp_path)
    with closing(StateFolder(tmp_path)) as folder:
        pool = Pool(SETTINGS)
        assert Recovery(folder, pool).finish().losses == []
    assert (pool.frozen, pool.engine.limits) == (True, {"gold": 3, "bulk": 1})
    assert pool.step.memory == memory


def test_limits_that_format_2_stored_as_lifted_keep_the_learnt_ones():
    learnt = {"policy": {"limits": [3, 1]}, "reason": "Learnt.", "hold_seconds": 2}
    step = {"limits": [3, 3], "softness": 0, "reason": "Lifted.", "suspended": learnt}
    stored = {"policy": {"step": step, "class_ids": [0, 1], "frozen": False, "steps_taken": 1}}
    learning = metadata.decode(msgspec.msgpack.encode(stored)).learning
    assert learning.lifted
    assert metadata.step_from(learning.step, 2) == Step(Policy((3, 1)), "Learnt.", hold_seconds=2)


def test_a_capacity_is_stored_under_its_documented_keys_and_checked_when_read():
    def stored(capacity):
        return msgspec.msgpack.encode(metadata.Learning({}, (), False, 0, capacity=capacity))

    assert msgspec.msgpack.decode(stored(Capacity(9)))["capacity"] == {
        "commanded": 9,
        "addresses": 0,
    }
    with pytest.raises(msgspec.ValidationError):
        msgspec.msgpack.decode(stored(Capacity(-1)), type=metadata.Learning)
