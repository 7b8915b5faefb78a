"""The real engine and store under seeded faults, checked against the dictionary model.

    python -m tests.store.simulation --seeds 2000     # a long run
    python -m tests.store.simulation --replay 17      # one seed, printing each action

Gateways lose, repeat and reorder events, while the pool is reloaded, stopped, killed in the
middle of a write, and given a disk that fills up, loses power or rots. A restart after a kill
must bring back exactly what was acknowledged. One after worse must say that it lost something.
"""

import argparse
import os
import tempfile
from collections import Counter
from pathlib import Path
from random import Random
from typing import NamedTuple
from unittest import mock

from admctl.core.policy import Policy
from admctl.core.request import widen
from admctl.events import MICROSECONDS, Op
from admctl.learning.step import Episodes, Step
from admctl.pool.pool import Pool
from admctl.store.journal import Journal, Upkeep
from admctl.store.recovery import Recovery
from tests.engine.model import Model, flows_in, random_bounds, random_detail, random_flow
from tests.engine.tools import check_consistent, event, identities, settings, whole_log
from tests.store.disk import Disk, Killed, SteppedFolder

CLASSES = ["voice", "video", "web", "bulk", "scavenger"]
OWNERS = ["", "east", "west", "north"]
LOG_ENTRIES = 256  # so that the ring wraps


class Picture(NamedTuple):
    """All that a restart must bring back."""

    flows: dict
    log_end: int
    log: list
    limits: dict
    policy: tuple


def picture_of(pool):
    policy = (pool.step, pool.frozen, pool.lifted, pool.steps_taken, list(pool.changes))
    engine, log = pool.engine, whole_log(pool)[1 - LOG_ENTRIES :].tolist()
    return Picture(flows_in(engine), engine.log.end, log, engine.limits, policy)


def differences(one, other):
    return [name for name in Picture._fields if getattr(one, name) != getattr(other, name)]


class Simulation:
    def __init__(self, seed, path, disk, narrate):
        self.random = random = Random(seed)
        self.path, self.disk, self.narrate = path, disk, narrate
        self.upkeep = Upkeep(random.choice([300, 3000]), random.choice([0, 5000]), 200, 0, 0)
        self.flows = [random_flow(random) for _ in range(random.choice([8, 60, 400]))]
        self.in_transit = []
        self.seen = Counter()
        self.config = self.random_settings()
        self.start()
        self.trust_what_is_there()

    def random_settings(self):
        random = self.random
        names = random.sample(CLASSES, random.randint(1, len(CLASSES)))
        capacity = random.choice([1, 5, 30, 30, 600])
        bounds, by_class = random_bounds(random, capacity, len(names))
        return settings(
            *(
                {"name": name, "reward": random.choice([1, 2]), **keys}
                for name, keys in zip(names, by_class, strict=True)
            ),
            **bounds,
            capacity=capacity,
            lease_seconds=random.choice([10, 100, 1000]),
            learner=random.choice(["iga", "fixed"]),
            shadow=random.random() < 0.2,
            keep_order=random.random() < 0.7,
        )

    def step(self):
        (action,) = self.random.choices(list(ACTIONS), list(ACTIONS.values()))
        self.narrate(action.__name__)
        self.seen[action.__name__] += 1
        config_before = self.config
        try:
            action(self)
            assert flows_in(self.pool.engine) == self.model.flows
            self.journal.commit()
        except Killed:
            self.restart_after_a_kill_in_a_write(config_before)
            self.journal.commit()  # the leases that new settings ended
        self.acknowledged = picture_of(self.pool)
        if self.is_all_on_disk():
            self.on_disk = self.acknowledged.flows
        # What is both on the disk and unchanged since must survive anything but rot.
        self.on_disk = dict(self.on_disk.items() & self.acknowledged.flows.items())
        self.on_disk = {key: flow for key, flow in self.on_disk.items() if key not in self.touched}
        self.touched = set()

    # What gateways and operators do

    def send(self):
        random = self.random
        for _ in range(random.choice([1, 1, 5, 40])):
            op = random.choices(list(Op), [10, 6, 3, 1])[0]
            copies = random.choices([0, 1, 2], [1, 8, 1])[0]
            self.in_transit += [(op, random.choice(self.flows))] * copies
        random.shuffle(self.in_transit)
        late = random.randint(0, min(3, len(self.in_transit)))
        arriving, self.in_transit = self.in_transit[late:], self.in_transit[:late]
        self.decide(arriving, random.choice(OWNERS))

    def decide(self, requests, owner):
        names, now_us = self.config.class_names, self.pool.engine.now_us
        numbers = [self.random.randint(1, len(names)) for _ in requests]
        packed = b"".join(
            event(op, number=number, **flow)
            for (op, flow), number in zip(requests, numbers, strict=True)
        )
        keys = identities(packed)
        plain = self.random.random() < 0.5  # so that some frames have no details
        details = [(0, 0) if plain else random_detail(self.random) for _ in requests]
        expected = [
            self.model.apply(op, key, names[number - 1], owner, now_us, *detail)
            for (op, _), key, number, detail in zip(requests, keys, numbers, details, strict=True)
        ]
        owner_id = self.pool.engine.owner_id(owner)
        records = widen(packed)
        records[["size", "tenant"]], records["owner_id"] = details, owner_id
        results = self.pool.answer(records, now_us)
        assert results[["outcome", "cause"]].tolist() == expected
        self.seen.update(f"refused by {cause.name.lower()}" for _, cause in expected if cause)
        self.touched.update(keys)
        self.seen["events"] += len(keys)
        return keys

    def reconcile(self):
        owner, epoch = self.random.choice(OWNERS[1:]), self.pool.engine.begin_epoch()
        stated = [(Op.ADOPT, flow) for flow in self.random.sample(self.flows, 5)]
        heard = self.decide(stated, owner)
        sum(self.pool.engine.drop_unheard(owner, epoch))
        flows = self.model.flows.items()
        self.model.flows = {key: f for key, f in flows if f.owner != owner or key in heard}

    def wait(self):
        now_us = self.pool.engine.now_us + self.random.choice([1, 1, 5, 30]) * MICROSECONDS
        self.pool.engine.expire(now_us, len(self.flows))
        self.model.expire(now_us)

    def learn(self):
        limits = tuple(self.random.randint(0, self.config.capacity) for _ in self.config.classes)
        self.pool.take(
            Step(Policy(limits), "A whim.", memory=Episodes(self.random.getrandbits(30)))
        )
        self.model.limits = self.pool.engine.limits

    def freeze(self):
        self.pool.frozen = not self.pool.frozen

    def reload(self):
        self.config = self.random_settings()
        self.pool.reconfigure(self.config)
        self.model.config, self.model.limits = self.config, self.pool.engine.limits
        self.wait()

    def maintain(self):
        for _ in range(self.random.choice([1, 3, 30])):
            self.journal.maintain()

    def work_in_the_background(self):
        for _ in range(self.random.randint(0, len(self.folder.jobs))):
            self.folder.run_a_job()

    # Faults

    def fill_the_disk(self):
        self.disk.room_bytes = self.random.choice([0, 100, 5000])

    def make_room(self):
        self.disk.room_bytes = None

    def kill_in_a_later_write(self):
        self.disk.bytes_until_killed = self.random.randrange(self.random.choice([200, 5000]))

    def kill(self):
        failing = self.journal.health.failing
        self.restart()
        self.expect_losses() if failing else self.expect(self.acknowledged)

    def restart_after_a_kill_in_a_write(self, config_before):
        self.seen["killed in a write"] += 1
        failing, unacknowledged = self.journal.health.failing, picture_of(self.pool)
        reloaded, damaged = self.config is not config_before, bool(self.journal.losses)
        self.restart()
        assert failing or damaged or not self.journal.losses
        if failing:
            self.expect_losses()
        elif reloaded:
            assert flows_in(self.pool.engine) in (self.acknowledged.flows, unacknowledged.flows)
            self.trust_what_is_there()
        else:
            self.expect(self.acknowledged, unacknowledged)

    def stop(self):
        """Or remove the pool from the settings, and put it back."""
        self.journal.close()
        self.folder.settle()
        failing = self.journal.health.failing
        self.restart()
        self.folder.settle()  # a power cut before this first sync can pass for the clean stop
        self.expect_losses() if failing else self.expect(self.acknowledged)

    def restart_with_new_settings(self):
        if self.journal.health.failing:
            return
        self.config = self.random_settings()
        self.pool.reconfigure(self.config)
        as_if_reloaded = picture_of(self.pool)
        self.restart()
        self.expect(as_if_reloaded._replace(policy=mock.ANY))

    def lose_power(self):
        for path, synced in self.disk.unsynced(self.journals()).items():
            content = path.read_bytes()
            start = self.random.randint(synced, len(content))
            end = self.random.randint(start, len(content))
            tail = self.random.choice([b"", bytes(end - start) + content[end:]])
            path.write_bytes(content[:start] + tail)
        self.disk.boots += 1
        self.restart()
        self.expect_losses()

    def rot(self):
        path = self.random.choice(self.journals())
        content = bytearray(path.read_bytes() or b"0")
        content[self.random.randrange(len(content))] ^= self.random.randint(1, 255)
        path.write_bytes(content)
        self.on_disk = {}
        self.restart()
        # The byte may be of a torn write, in a segment that is about to go.
        self.expect_losses() if self.journal.losses else self.expect(self.acknowledged)
        self.finish_mending()

    # Restarts

    def start(self):
        self.folder = SteppedFolder(self.path)
        self.journal = Journal(Recovery(self.folder, Pool(self.config)), upkeep=self.upkeep)
        self.pool = self.journal.pool

    def restart(self):
        self.seen["snapshots"] += self.journal.health.snapshots
        self.seen["failed writes"] += self.journal.health.write_failures
        self.folder.close()
        self.disk.close_all()
        self.disk.bytes_until_killed = self.disk.room_bytes = None
        self.start()
        self.narrate(self.journal.losses)
        check_consistent(self.pool.engine)

    def finish_mending(self):
        while self.journal.maintain():
            pass
        self.folder.settle()

    def expect(self, *pictures):
        found = picture_of(self.pool)
        assert found in pictures, [differences(found, each) for each in pictures]
        self.seen["exact restarts"] += 1
        self.trust_what_is_there(self.on_disk)

    def expect_losses(self):
        assert self.journal.losses
        assert self.on_disk.items() <= flows_in(self.pool.engine).items()
        self.seen["lossy restarts"] += 1
        self.trust_what_is_there(self.on_disk)

    def trust_what_is_there(self, on_disk=None):
        self.model = Model(self.config, self.pool.engine.limits)
        self.model.flows = flows_in(self.pool.engine)
        self.acknowledged, self.on_disk, self.touched = picture_of(self.pool), on_disk or {}, set()
        self.pool.engine.expire(0, len(self.flows))
        self.model.expire(self.pool.engine.now_us)

    def journals(self):
        return sorted(self.path.glob("*.journal"))

    def is_all_on_disk(self):
        return not self.journal.health.failing and not self.disk.unsynced(self.journals())


ACTIONS = {
    Simulation.send: 40,
    Simulation.wait: 10,
    Simulation.maintain: 12,
    Simulation.work_in_the_background: 12,
    Simulation.learn: 4,
    Simulation.reconcile: 3,
    Simulation.reload: 2,
    Simulation.freeze: 1,
    Simulation.fill_the_disk: 1,
    Simulation.make_room: 5,
    Simulation.kill: 2,
    Simulation.kill_in_a_later_write: 2,
    Simulation.stop: 1,
    Simulation.restart_with_new_settings: 1,
    Simulation.lose_power: 1,
    Simulation.rot: 0.5,
}


def simulate(seed, steps=300, narrate=lambda _: None):
    """Returns how often each thing happened."""
    with (
        tempfile.TemporaryDirectory() as path,
        Disk().mounted() as disk,
        mock.patch("admctl.engine.log._FEWEST_ENTRIES", LOG_ENTRIES),
    ):
        simulation = Simulation(seed, Path(path), disk, narrate)
        try:
            for _ in range(steps):
                simulation.step()
        except Exception as error:
            error.add_note(f"Replay it: python -m tests.store.simulation --replay {seed}")
            raise
        finally:
            simulation.folder.close()
    return simulation.seen


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=500)
    parser.add_argument("--first", type=int, default=int.from_bytes(os.urandom(3)))
    parser.add_argument("--replay", type=int, metavar="SEED")
    options = parser.parse_args()
    if options.replay is not None:
        seen = simulate(options.replay, narrate=print)
    else:
        seeds = range(options.first, options.first + options.seeds)
        print(f"Seeds {seeds[0]} to {seeds[-1]}")
        seen = sum(map(simulate, seeds), Counter())
    for what, count in seen.most_common():
        print(f"{count:>12,} {what.replace('_', ' ')}")


if __name__ == "__main__":
    main()
