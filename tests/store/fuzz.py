"""Arbitrary bytes as a state file, a batch and a configuration, with bounds checks on.

    NUMBA_BOUNDSCHECK=1 python -m tests.store.fuzz --rounds 20000 --learn

Most of the damaged journals get their checksums mended, so that nonsense reaches the kernels.
"""

import argparse
import json
import tempfile
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from random import Random
from unittest import mock

import numpy as np
from xxhash import xxh3_64_intdigest

from admctl import config
from admctl.core.errors import AdmctlError, BadRequest
from admctl.core.request import RESULT_DTYPE, widen
from admctl.events import EVENT, MAX_TIME_US, Op
from admctl.learning.history import History
from admctl.pool.pool import Pool
from admctl.store import frames, layout
from admctl.store.journal import Journal
from admctl.store.recovery import Recovery
from tests.engine.model import flows_in
from tests.engine.tools import check_consistent, many, settings
from tests.store.disk import Disk, SteppedFolder

SETTINGS = settings(
    {"name": "gold", "reward": 5, "dscp": [46], "sources": ["10.0.0.0/8", "fd00::/8"]},
    {"name": "bulk", "reward": 1, "size": 2, "min_slots": 4},
    learner="iga",
    capacity=20,
    fair_share=True,
)
EDGES = [0, 1, 2, 255, 256, 65535, 2**20, 2**31 - 1, 2**31, 2**32 - 1, 2**62, 2**63, 2**64 - 1]


def canaries():
    """Whether the real kernels notice being sent one place past an array that has room behind."""
    engine, spare = Pool(SETTINGS).engine, np.zeros(1000, np.uint8)
    events, state = widen(many(Op.ADMIT, [1, 2])), engine.state
    rows, results = np.ones(1, np.int32), np.zeros(2, RESULT_DTYPE)
    overruns = {
        "engine": lambda: engine.decide(events, results[:1]),
        "store": lambda: frames.pack(
            spare, state.pool, state.flows[:1], rows, 0, state.log, 0, 0, 0
        ),
    }
    return {name: _raises_index_error(overrun) for name, overrun in overruns.items()}


def _raises_index_error(function):
    try:
        function()
    except IndexError:
        return True
    return False


def mutated(random, content):
    content = bytearray(content)
    for _ in range(random.choice([1, 1, 2, 10])):
        width = random.choice([1, 4, 8])
        at = random.randrange(len(content) - width)
        edge = random.choice(EDGES).to_bytes(8, "little")[:width]
        content[at : at + width] = random.choice([edge, edge, random.randbytes(width)])
    return content


def arbitrary_batch(random):
    events = np.frombuffer(bytearray(random.randbytes(EVENT.size * 30)), many(1, []).dtype)
    if random.random() < 0.2:
        return events.tobytes()[: random.choice([55, 56, 560])]
    events["op"], events["class"] = events["op"] % 4 + 1, events["class"] % 3
    events["dscp"] %= 64
    events["time_us"] %= random.choice([10**6, 10**9, 10**9, MAX_TIME_US])
    return mutated(random, events.tobytes()) if random.random() < 0.3 else events.tobytes()


def sound_journal(path, random):
    """Its name, and its frames."""
    with closing(SteppedFolder(path)) as folder:
        journal = Journal(Recovery(folder, Pool(SETTINGS)))
        for at in range(12):
            ops = random.choices(list(Op), [5, 3, 1, 1], k=20)
            events = many(ops, random.choices(range(1, 40), k=20), at % 2 + 1, at)
            journal.pool.decide(events, at * 10**6, f"gateway {at % 3}")
            journal.commit()
    (file,) = path.iterdir()
    pieces = file.read_bytes().split(layout.MARKER)[1:]
    return file.name, [layout.MARKER + piece for piece in pieces]


def damaged_journal(random, sound_frames):
    how, pieces = random.random(), sound_frames.copy()
    if how < 0.1:
        return random.choice([b"", layout.file_header()]) + random.randbytes(random.randrange(999))
    if how < 0.2:
        return layout.file_header() + b"".join(random.choices(pieces, k=len(pieces)))
    if how < 0.4:
        whole = mutated(random, layout.file_header() + b"".join(pieces))
        return whole[: random.choice([None, random.randrange(len(whole))])]
    for index in random.sample(range(len(pieces)), random.choice([1, 3, len(pieces)])):
        only = random.choice([layout.FRAME_BYTES, None, None])
        frame = bytearray(pieces[index])
        frame[:only] = mutated(random, frame[:only])
        checksum = xxh3_64_intdigest(frame[layout.SEAL.size :], 1)
        layout.SEAL.pack_into(frame, 0, layout.MARKER, len(frame), checksum)
        pieces[index] = frame
    return layout.file_header() + b"".join(pieces)


def open_and_use(path, random, learn):
    with Disk().mounted(), closing(SteppedFolder(path)) as folder:
        journal = Journal(Recovery(folder, Pool(SETTINGS)))
        pool = journal.pool
        check_consistent(pool.engine)
        flows_in(pool.engine)
        History(pool.engine.log, pool.moment()).last(1000)
        if learn:
            pool.learn()
        pool.frozen = True
        for _ in range(3):
            with suppress(BadRequest):
                pool.decide(bytes(arbitrary_batch(random)), owner="fuzz")
            journal.maintain()
        check_consistent(pool.engine)
        pool.engine.expire(MAX_TIME_US + 10**9, 1 << 30)
        assert pool.engine.occupancy == 0
        return bool(journal.losses)


def load_and_use(path, random):
    path.write_bytes(
        mutated(random, config.DEFAULT_FILE.read_bytes())
        if random.random() < 0.5
        else _retyped(random)
    )
    with suppress(AdmctlError):
        Pool(config.load(path).pool()).decide(bytes(arbitrary_batch(random)), now_us=0)
        return True
    return False


def _retyped(random):
    content = bytearray(config.DEFAULT_FILE.read_bytes())
    content[random.randrange(len(content))] = random.choice(b'0123456789-.#"[]= \nabcEF')
    return content


def fuzz(rounds, seed, learn):
    random, seen = Random(seed), Counter()
    with tempfile.TemporaryDirectory() as scratch, Disk().mounted():
        name, sound_frames = sound_journal(Path(scratch), random)
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, name).write_bytes(damaged_journal(random, sound_frames))
            seen["journals found damaged"] += open_and_use(Path(scratch), random, learn)
            seen["configurations in use"] += load_and_use(Path(scratch, "admctl.toml"), random)
    return seen


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--learn", action="store_true", help="run the learner on each log too")
    options = parser.parse_args()
    with mock.patch("admctl.engine.log._FEWEST_ENTRIES", 64):
        caught = canaries()
        if not all(caught.values()):
            parser.error(f"bounds checks are off ({caught}): set NUMBA_BOUNDSCHECK=1")
        seen = fuzz(options.rounds, options.seed, options.learn)
    print(json.dumps({"rounds": options.rounds, "canaries": caught, **seen}))


if __name__ == "__main__":
    main()
