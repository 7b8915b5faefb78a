import numpy as np

from admctl.engine.log import ENTRY, DecisionLog
from admctl.events import Op
from tests.engine.tools import many, new_pool, settings, whole_log


def ring_of_eight():
    return DecisionLog(np.zeros(64 + 8 * ENTRY.itemsize, np.uint8))


def write(log, start, end):
    entries = np.zeros(end - start, ENTRY)
    entries["time_us"] = range(start, end)
    log.write(start, entries)


def times(log, start, end):
    return log.read(start, end)["time_us"].tolist()


def test_the_ring_keeps_the_latest_entries_in_order():
    log = ring_of_eight()
    write(log, 0, 6)
    write(log, 6, 11)
    assert times(log, 0, 11) == [4, 5, 6, 7, 8, 9, 10]
    assert times(log, 7, 9) == [7, 8]
    assert times(log, 0, 2) == []


def test_a_gap_loses_what_came_before_it():
    log = ring_of_eight()
    write(log, 0, 3)
    write(log, 5, 7)
    assert times(log, 0, 7) == [5, 6]


def test_a_second_reader_of_the_buffer_sees_new_entries():
    log = ring_of_eight()
    reader = DecisionLog(log.buffer)
    write(log, 0, 2)
    assert times(reader, 0, reader.end) == [0, 1]


def test_the_engine_wraps_the_ring_and_keeps_it_when_a_reload_enlarges_it(monkeypatch):
    monkeypatch.setattr("admctl.engine.log._FEWEST_ENTRIES", 8)
    pool = new_pool(capacity=1)
    for at in range(20):
        pool.decide(many([Op.ADMIT, Op.RELEASE], [1, 1], at=at / 1e6))
    assert whole_log(pool)["time_us"].tolist() == [16, 17, 17, 18, 18, 19, 19]
    pool.reconfigure(settings(capacity=100))
    pool.decide(many([Op.ADMIT, Op.RELEASE], [1, 1], at=20 / 1e6))
    assert whole_log(pool)["time_us"].tolist() == [16, 17, 17, 18, 18, 19, 19, 20, 20]
