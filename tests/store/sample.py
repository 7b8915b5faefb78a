"""Writes the stored sample of the current format. A sample, once released, never changes.

python -m tests.store.sample
"""

from contextlib import closing
from pathlib import Path

from admctl.core.policy import Policy
from admctl.learning.step import Episodes, Step
from admctl.pool.pool import Pool
from admctl.store import layout
from admctl.store.folder import StateFolder
from admctl.store.journal import Journal
from admctl.store.recovery import Recovery
from tests.engine.tools import BULK, GOLD, admit, adopt, release, renew, settings

SAMPLES = Path(__file__).with_name("samples")
SETTINGS = settings(learner="iga", shadow=True, capacity=3)
CALL = {
    "src": "192.0.2.1",
    "dst": "198.51.100.2",
    "src_port": 5060,
    "dst_port": 5061,
    "protocol": 17,
}
SIZE, TENANT = 2, 2**63 + 5
DOWNLOAD = {"src": "2001:db8::1", "dst": "2001:db8::2", "dst_port": 443, "protocol": 6}


def write(path):
    with (
        closing(StateFolder(path)) as folder,
        closing(Journal(Recovery(folder, Pool(SETTINGS)))) as journal,
    ):
        pool = journal.pool
        admit(pool, 7, GOLD, at=1, owner="east", **CALL)
        adopt(pool, 0, BULK, at=2, **DOWNLOAD)
        admit(pool, 8, BULK, at=3)
        journal.commit()
        pool.take(Step(Policy((3, 1)), "Gold is worth more.", memory=Episodes(3)))
        pool.frozen = True
        admit(pool, 9, BULK, at=4, size=SIZE, tenant=TENANT)
        release(pool, 8, at=5)
        renew(pool, 7, at=6, **CALL)
        admit(pool, 7, at=6, size=2, **CALL)
        admit(pool, 7, at=6, size=1, **CALL)


if __name__ == "__main__":
    write(SAMPLES / f"format-{layout.VERSION}")
