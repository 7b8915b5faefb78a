"""Wrote `format-1-learnt/` and `format-1-learnt.json`. It runs only on the code of commit 434e238.

A pool learns from overload, is given a limit by hand, is frozen, and is killed in mid-snapshot.
"""

import json
import random
import tomllib
from pathlib import Path

import msgspec

from admctl.config import PoolConfig
from admctl.events import EVENT, Op, pack_address
from admctl.store import notes
from admctl.store.folder import StateFolder
from admctl.store.journal import Journal

SETTINGS = """
name = "uplink"
capacity = 20
lease_seconds = 60
class = [{name = "gold", reward = 20}, {name = "silver", reward = 4}, {name = "bulk", reward = 1}]
"""


def main():
    random.seed(0)
    notes.boot = lambda: "boot 0"  # as on the tests' disk
    path = Path(__file__).with_name("format-1-learnt")
    journal = Journal(StateFolder(path), msgspec.convert(tomllib.loads(SETTINGS), PoolConfig))
    pool, events = journal.pool, []
    for id in range(1, 401):
        start = id * 250_000
        events += [(start, Op.ADMIT, id), (start + int(random.expovariate(1e-7)), Op.RELEASE, id)]
    for time_us, op, id in sorted(each for each in events if each[0] < 100_000_000):
        source = pack_address(f"192.0.2.{id % 5}")
        packed = EVENT.pack(source, bytes(16), id, 443, 6, 0, op, id % 3 + 1, time_us, id)
        pool.decide(packed, owner=["east", "west"][id % 2])
        if id % 50 == 0:
            journal.commit()
        if op == Op.ADMIT and id == 390:
            journal.commit()
            journal._begin_segment()

    pool.enforce(msgspec.structs.replace(pool.step, limits=(20, 17, 9), reason="By hand."))
    pool.frozen = True
    journal.commit()
    engine = pool.engine
    rows = engine.state.flows[: engine.rows_used]
    rows = rows[rows["status"] != 0][["id", "class_id", "owner_id", "heard_us"]].tolist()
    held = {
        "settings": SETTINGS,
        "flows": sorted(
            (id, engine.classes.names[class_id], engine.owners.names[owner_id], heard_us)
            for id, class_id, owner_id, heard_us in rows
        ),
        "log": engine.log.read(0, engine.log.end).tolist(),
        "changes": list(pool.changes),
        "limits": engine.limits,
        "steps_taken": pool.steps_taken,
    }
    path.with_suffix(".json").write_text(json.dumps(held) + "\n")


if __name__ == "__main__":
    main()
