from collections import Counter

import pytest

from admctl.store.writer import Writer
from tests.store.simulation import ACTIONS, simulate


def test_seeded_faults_never_break_a_promise():
    seen = sum(map(simulate, range(12)), Counter())
    assert all(seen[action.__name__] for action in ACTIONS)
    assert seen["snapshots"] and seen["failed writes"] and seen["killed in a write"]


def test_a_seed_replays_exactly():
    assert simulate(99, steps=150) == simulate(99, steps=150)


def test_the_simulation_catches_a_store_that_forgets_a_row(monkeypatch):
    write = Writer.write

    def forgetful(self, rows=None, *rest, **named):
        return write(self, **named) if rows is None else write(self, rows[:-1], *rest, **named)

    monkeypatch.setattr(Writer, "write", forgetful)
    with pytest.raises(AssertionError) as failure:
        simulate(0)
    assert failure.value.__notes__ == ["Replay it: python -m tests.store.simulation --replay 0"]
