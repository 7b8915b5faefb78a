import shutil
import struct
from contextlib import closing

import msgspec
import pytest
import xxhash

from admctl.engine import log
from admctl.events import MICROSECONDS, Op, Outcome, pack_address
from admctl.pool import Pool
from admctl.store import layout
from admctl.store.folder import StateError, StateFolder
from admctl.store.journal import Journal
from admctl.store.recovery import Recovery
from tests.engine.model import Flow, flows_in
from tests.engine.tools import event, identities, release, whole_log
from tests.store.sample import CALL, DOWNLOAD, SAMPLES, SETTINGS


@pytest.fixture
def sample(tmp_path):
    (path,) = shutil.copytree(SAMPLES / "format-1", tmp_path / "state").iterdir()
    return path


def test_the_stored_sample_opens(sample):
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
            Flow("bulk", "", 4 * MICROSECONDS, has_slot=False),
        ]
        assert (pool.engine.occupancy, pool.engine.limits) == (2, {"gold": 3, "bulk": 1})
        assert (pool.frozen, pool.steps_taken, pool.step.memory) == (True, 1, {"steps": 1})
        assert pool.changes[-1].reason == "Gold is worth more."
        assert release(pool, 7, at=10, **CALL) == Outcome.RELEASED
        assert whole_log(pool)[list(log.ENTRY.names[:6])].tolist() == [
            (1_000_000, 0, 0, 0, 0, log.ADMITTED),
            (2_000_000, 0, 0, 1, 1, log.ADOPTED),
            (3_000_000, 0, 0, 2, 1, log.ADMITTED),
            (4_000_000, 0, 0, 3, 1, log.REJECTED),
            (5_000_000, 2_000_000, 2, 3, 1, log.RELEASED),
            (10_000_000, 9_000_000, 5, 2, 0, log.RELEASED),
        ]


def test_the_sample_can_be_read_from_the_documented_layout_alone(sample):
    content, rows, notes = sample.read_bytes(), {}, []
    assert sample.name == f"pool-uplink-{xxhash.xxh32_hexdigest(b'uplink')}.000000001.journal"
    assert content[:16] == b"admctl\r\n\1\0\0\0" + xxhash.xxh32_digest(b"\1\0\0\0")[::-1]
    content = content[16:]
    while content:
        marker, size, checksum = struct.unpack_from("<4sIQ", content)
        frame, content = content[:size], content[size:]
        assert (marker.hex(), checksum) == ("ad4dc71f", xxhash.xxh3_64_intdigest(frame[16:], 1))
        entries, held, freed = struct.unpack_from("<III", frame, 40)
        rows_at = 56 + 22 * entries
        freed_at = rows_at + 77 * held
        for row in struct.iter_unpack("<16s16sHHBBHQqqqIB", frame[rows_at:freed_at]):
            rows[row[-2]] = row
        for number in struct.unpack_from(f"<{freed}I", frame, freed_at):
            del rows[number]
        notes.append(frame[freed_at + 4 * freed :])
    addresses = map(pack_address, (CALL["src"], CALL["dst"]))
    assert rows[0] == (*addresses, 5060, 5061, 17, 0, 1, 7, 1_000_000, 6_000_000, 0, 0, 1)
    assert sorted(rows) == [0, 1, 3]
    assert msgspec.msgpack.decode(notes[0])["classes"] == {0: "gold", 1: "bulk"}


def test_a_newer_format_is_refused_and_left_untouched(sample):
    newer = sample.with_name(sample.name.replace("1.journal", "2.journal"))
    newer.write_bytes(layout.file_header(layout.VERSION + 1) + b"from the future")
    sample.write_bytes(sample.read_bytes()[:-1])
    before = {path: path.read_bytes() for path in sample.parent.iterdir()}
    with closing(StateFolder(sample.parent)) as folder, pytest.raises(StateError, match="format 2"):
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
