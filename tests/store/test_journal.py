"""One situation at a time. The simulation mixes them."""

import errno
import os
import shutil
import stat
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from admctl.core.policy import Policy
from admctl.events import MICROSECONDS, Op, Outcome
from admctl.learning.step import Episodes, Step
from admctl.pool.pool import Pool
from admctl.store.folder import StateError, StateFolder
from admctl.store.journal import Journal, Upkeep
from admctl.store.recovery import Recovery
from admctl.store.snapshot import snapshot_bytes
from tests.engine.tools import (
    BULK,
    GOLD,
    admit,
    class_of,
    event,
    live_ids,
    many,
    renew,
    settings,
    whole_log,
)
from tests.store.disk import Disk, Killed, SteppedFolder

SMALL = Upkeep(slice_bytes=4096, slack_bytes=20_000, chore_seconds=0)
ROOMY = settings(capacity=5000)


class Machine:
    def __init__(self, path, disk):
        self.path, self.disk, self.folder = path, disk, None

    def start(self, config=ROOMY):
        """As after a kill, if it was running."""
        if self.folder:
            self.folder.close()
        self.folder = SteppedFolder(self.path)
        self.journal = Journal(Recovery(self.folder, Pool(config)), upkeep=SMALL)
        self.pool = self.journal.pool
        return self.pool

    def send(self, op, ids):
        outcomes = self.pool.decide(many(op, ids))
        self.journal.commit()
        return set(outcomes.tolist())

    def settle(self):
        while self.journal.maintain():
            pass
        self.folder.settle()

    def files(self, kind="journal"):
        return sorted(self.path.glob(f"*.{kind}"))

    @property
    def losses(self):
        return " ".join(self.journal.losses)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setattr("admctl.engine.log._FEWEST_ENTRIES", 1024)
    with Disk().mounted() as disk:
        machine = Machine(tmp_path / "state", disk)
        machine.start()
        yield machine
        machine.folder.close()


def test_the_folder_and_its_files_are_private(machine):
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (machine.path, *machine.files())]
    assert modes == [0o700, 0o600]


def test_a_folder_that_holds_other_files_keeps_its_mode(tmp_path):
    tmp_path.chmod(0o755)
    (tmp_path / "notes.txt").touch()
    StateFolder(tmp_path).close()
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o755


def test_a_folder_in_use_or_that_is_a_file_is_refused(machine):
    with pytest.raises(StateError, match="Another admctl"):
        StateFolder(machine.path)
    with pytest.raises(StateError, match="Not a directory"):
        StateFolder(machine.files()[0])


def test_pools_of_any_name_keep_apart(machine):
    names = ["a/../b", "a_.._b", "A_.._B", "*", "ü" * 128]
    for id, name in enumerate(names, 1):
        machine.start(settings(name=name))
        machine.send(Op.ADMIT, [id])
    assert [live_ids(machine.start(settings(name=name))) for name in names] == [
        [1],
        [2],
        [3],
        [4],
        [5],
    ]


def test_a_lease_goes_on_from_where_it_stood(machine):
    admit(machine.pool, 1, at=0)
    admit(machine.pool, 2, at=0)
    renew(machine.pool, 1, at=50)
    machine.journal.commit()
    machine.pool.engine.expire(90 * MICROSECONDS, 10)
    machine.journal.maintain()
    pool = machine.start()
    assert pool.engine.now_us == 90 * MICROSECONDS
    pool.engine.expire(100 * MICROSECONDS, 10)
    assert live_ids(pool) == [1]


def test_flows_announced_again_after_a_restart_count_once(machine):
    machine.send(Op.ADMIT, [1, 2])
    machine.start()
    assert machine.send([Op.ADMIT, Op.ADOPT], [1, 2]) == {Outcome.RENEWED}
    assert machine.pool.engine.occupancy == 2


def test_settings_edited_while_down_apply_as_a_reload_would(machine):
    pool = machine.start(settings(capacity=10, learner="iga"))
    admit(pool, 1, GOLD)
    admit(pool, 2, BULK)
    pool.take(Step(Policy((np.float64(10), np.int64(6))), "Learnt.", gain=float("inf")))
    machine.journal.commit()
    pool = machine.start(settings("new", "bulk", capacity=20, learner="iga"))
    assert pool.engine.limits == {"new": 20, "bulk": 16}
    assert [each.live for each in pool.engine.counts().values()] == [0, 1]
    assert class_of(pool, event(Op.RELEASE, 1)) == "gold"


def test_lifted_limits_are_lifted_after_a_restart_and_the_learnt_ones_are_kept(machine):
    pool = machine.start(config := settings(capacity=10, learner="iga"))
    pool.take(Step(Policy((10, 2)), "Learnt.", hold_seconds=1))
    machine.journal.commit()
    admit(pool, 1, at=3)
    machine.journal.commit()
    pool = machine.start(config)
    assert (pool.engine.limits["bulk"], pool.step.policy.limits) == (10, (10, 2))
    pool.frozen = True
    machine.journal.commit()
    assert machine.start(config).engine.limits["bulk"] == 2


def test_a_step_whose_memory_cannot_be_stored_is_stored_without_it(machine):
    machine.pool.take(Step(Policy((9, 7)), "Learnt.", memory=Episodes(1 << 100)))
    machine.send(Op.ADMIT, [1])
    assert machine.start().step == Step(Policy((9, 7)), "Learnt.")
    assert live_ids(machine.pool) == [1]


def test_more_flows_than_todays_table_holds_all_come_back(machine):
    machine.start(settings(capacity=200_000))
    machine.send(Op.ADMIT, range(1, 200_001))
    assert machine.start(settings(capacity=1)).engine.occupancy == 200_000
    assert not machine.losses


def test_an_idle_pool_writes_nothing(machine):
    machine.settle()
    written = machine.journal.health.bytes_written
    machine.pool.engine.expire(5 * MICROSECONDS, 10)
    machine.send(Op.RELEASE, [1])
    machine.settle()
    assert machine.journal.health.bytes_written == written


def test_commits_alone_keep_the_files_bounded(machine):
    machine.start(settings(name="busy", capacity=100))
    for start in range(1, 50_000, 100):
        machine.send(Op.ADMIT, range(start, start + 100))
        machine.send(Op.RELEASE, range(start, start + 100))
        machine.folder.settle()
        size = sum(path.stat().st_size for path in machine.files())
        assert size < 6 * (snapshot_bytes(machine.pool.engine) + 7700) + 2 * SMALL.slack_bytes
    assert machine.journal.health.snapshots > 20


def test_a_full_disk_heals_under_load(machine):
    machine.disk.room_bytes = 100
    assert machine.send(Op.ADMIT, range(1, 2001)) == {Outcome.ADMITTED}
    assert not machine.journal.maintain()
    assert "No space left" in machine.journal.health.problem
    machine.disk.room_bytes = None
    machine.journal.maintain()
    for start in range(2001, 62_001, 1000):
        machine.send(Op.ADMIT, range(start, start + 1000))
        machine.send(Op.RELEASE, range(start, start + 1000))
    assert not machine.journal.health.failing
    assert live_ids(machine.start()) == list(range(1, 2001))
    assert not machine.losses


def test_a_restart_on_a_full_disk_serves_what_was_stored_and_owns_up_once(machine):
    machine.send(Op.ADMIT, [1])
    machine.disk.room_bytes = 0
    machine.send(Op.ADMIT, [2])
    assert live_ids(machine.start()) == [1]
    assert "could not be written" in machine.losses
    assert machine.send(Op.ADMIT, [3]) == {Outcome.ADMITTED}
    machine.disk.room_bytes = None
    machine.settle()
    assert live_ids(machine.start()) == [1, 3]
    assert not machine.losses


def test_with_no_room_even_for_the_folder_it_starts_and_stores_later(machine):
    machine.path = machine.path / "later"
    with mock.patch.object(Path, "mkdir", side_effect=OSError(errno.ENOSPC, "No space")):
        machine.start()
        assert machine.send(Op.ADMIT, [1]) == {Outcome.ADMITTED}
        assert machine.journal.health.failing
    machine.settle()
    assert live_ids(machine.start()) == [1]


def test_a_folder_deleted_while_running_is_written_again(machine):
    machine.send(Op.ADMIT, range(1, 1001))
    shutil.rmtree(machine.path)
    machine.settle()
    assert (machine.journal.health.write_failures, machine.journal.health.failing) == (1, False)
    assert machine.start().engine.occupancy == 1000


def test_failing_syncs_are_counted_and_neither_lose_flows_nor_pile_up_files(machine):
    machine.disk.sync_fails = True
    for id in range(1, 21):
        machine.send(Op.ADMIT, [id])
        machine.settle()
    assert machine.journal.health.write_failures > 5
    assert len(machine.files()) <= 2
    assert machine.start().engine.occupancy == 20


def test_a_damaged_frame_costs_only_its_own_flows(machine):
    machine.send(Op.ADMIT, [1, 2])
    (path,) = machine.files()
    start = path.stat().st_size
    machine.send(Op.ADMIT, [3, 4])
    machine.send(Op.ADMIT, [5])
    content = bytearray(path.read_bytes())
    content[start + 100] ^= 1
    path.write_bytes(content)
    assert live_ids(machine.start()) == [1, 2, 5]
    assert f"damaged from byte {start} on" in machine.losses
    assert "starts with an occupancy of 3 and a log of length 1" in machine.losses
    machine.settle()
    assert [each.read_bytes() for each in machine.files("damaged")] == [content]
    assert live_ids(machine.start()) == [1, 2, 5]
    assert not machine.losses


def test_a_flow_left_in_two_rows_by_damage_counts_once(machine):
    (path,) = machine.files()
    machine.send(Op.ADMIT, [1, 2])
    start = path.stat().st_size
    machine.send(Op.RELEASE, [1, 2])
    end = path.stat().st_size
    admit(machine.pool, 1, at=5)
    machine.journal.commit()
    content = path.read_bytes()
    path.write_bytes(content[:start] + content[end:] + b"x")
    assert live_ids(machine.start()) == [1]
    assert machine.send(Op.RELEASE, [1]) == {Outcome.RELEASED}
    assert live_ids(machine.start()) == []


def test_only_the_latest_damaged_files_are_kept(machine):
    for round_ in range(7):
        machine.files()[-1].write_bytes(bytes(round_))
        machine.start()
        machine.settle()
    assert [len(path.read_bytes()) for path in machine.files("damaged")] == [5, 6]


def test_a_reboot_is_a_loss_only_if_the_daemon_was_running(machine):
    machine.journal.close()
    machine.disk.boots += 1
    machine.start()
    assert not machine.losses
    machine.disk.boots += 1
    machine.start()
    assert "the machine went down" in machine.losses


def test_a_missing_segment_is_noticed(machine):
    while len(machine.files()) < 2:
        machine.folder.settle()
        machine.send(Op.ADOPT, range(1, 1001))
    machine.files()[0].unlink()
    machine.start()
    assert "is missing" in machine.losses


@pytest.mark.parametrize("rounds_between_reads", [1, 7, 40])
def test_a_recovery_that_keeps_up_ends_with_the_same_pool(machine, rounds_between_reads):
    standby = Recovery(machine.folder, Pool(ROOMY))
    for first in range(1, 30_000, 100):
        machine.send(Op.ADMIT, range(first, first + 100))
        machine.send(Op.RELEASE, range(first, first + 95))
        machine.settle()
        if first // 100 % rounds_between_reads == 0:
            standby.keep_up()
    assert machine.journal.health.snapshots > 3
    assert standby.finish().losses == []
    assert live_ids(standby.pool) == live_ids(machine.pool)
    assert standby.pool.engine.occupancy == 1500
    assert standby.pool.engine.log.end == machine.pool.engine.log.end


def test_a_recovery_that_keeps_up_waits_for_the_rest_of_a_frame(machine):
    machine.send(Op.ADMIT, [1, 2])
    (path,) = machine.files()
    whole = path.read_bytes()
    standby = Recovery(machine.folder, Pool(ROOMY))
    path.write_bytes(whole[:-10])
    standby.keep_up()
    path.write_bytes(whole)
    assert standby.finish().losses == []
    assert standby.pool.engine.occupancy == 2


def test_a_write_torn_at_any_byte_is_no_loss(machine):
    machine.send(Op.ADMIT, [1])
    for written in range(1, 150, 7):
        machine.disk.bytes_until_killed = written
        with pytest.raises(Killed):
            machine.send(Op.ADMIT, [2])
        machine.disk.bytes_until_killed = None
        assert live_ids(machine.start()) == [1]
        assert not machine.losses
    machine.send(Op.ADMIT, [3])
    assert live_ids(machine.start()) == [1, 3]
    assert (machine.losses, machine.files("damaged")) == ("", [])


def test_a_last_frame_that_only_looks_torn_is_a_loss(machine):
    (path,) = machine.files()
    size_at = path.stat().st_size + 4
    machine.send(Op.ADMIT, [1])
    content = bytearray(path.read_bytes())
    content[size_at + 1] ^= 4
    path.write_bytes(content)
    machine.start()
    assert "is damaged" in machine.losses


def test_a_file_that_was_cut_is_a_loss(machine):
    (path,) = machine.files()
    try:
        os.setxattr(path, "user.test", b"")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    machine.send(Op.ADMIT, [1])
    size = path.stat().st_size
    machine.send(Op.ADMIT, [2])
    machine.journal.close()
    machine.folder.settle()
    os.truncate(path, size + 20)
    assert live_ids(machine.start()) == [1]
    assert "was cut short" in machine.losses


def test_a_limit_set_by_hand_does_not_drift_over_restarts(machine):
    pool = machine.start(settings(capacity=100))
    pool.set_limits({"bulk": 3}, "By hand.")
    pool.frozen = True
    machine.journal.commit()
    limits = [machine.start(settings(capacity=each)).engine.limits["bulk"] for each in (20, 100)]
    assert limits == [0, 3]


def test_a_source_keeps_its_slots_and_its_mark_across_a_restart(machine):
    config = settings({"name": "any", "max_per_source": 5}, capacity=100)
    admit(machine.start(config), 1, size=4, tenant=7)
    machine.journal.commit()
    pool = machine.start(config)
    assert admit(pool, 2, size=2, tenant=7) == Outcome.REJECTED_RESERVED
    (before, _), (after, slots) = whole_log(pool)[["source", "source_slots"]].tolist()
    assert before == after != 0 and slots == 4
