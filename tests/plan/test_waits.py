import json
from itertools import count

import pytest

from admctl import config
from admctl.core.errors import BadRequest
from admctl.solver.sizing import with_capacity
from admsim.run import simulate, with_limits
from admsim.traces import read_trace
from admsim.what_if import with_waits
from tests.plan.example import plan, planned, write_calls
from tests.simulator.helpers import pool_of


def test_each_control_is_sized_as_trying_every_stairway_in_the_engine_would(tmp_path):
    write_calls(trace := tmp_path / "calls.json", count=600)
    options = [trace, "--max-blocking=gold=1%", "--max-blocking=10%"]
    outputs = ["--write-config", tmp_path / "c.toml", "--report", tmp_path / "r.html", "--json"]
    found = json.loads(plan(*options, "--max-wait=gold=3", "--max-wait=90", *outputs))
    pool = config.load(tmp_path / "c.toml").pool()
    flows = read_trace(trace, pool).flows

    def meets(*limits):
        resized = with_limits(with_capacity(pool, limits[0]), limits)
        gold, rest = simulate(resized, flows).classes.values()
        return gold.blocking <= 0.01 and rest.blocking <= 0.1

    assert [each.max_wait_seconds for each in pool.classes] == [3, 90]
    assert found["queue_capacity"] == next(n for n in count(8) if meets(n, n))
    least = next(n for n in count(8) if any(meets(n, rest) for rest in range(5, n + 1)))
    assert found["capacity"] == least < found["queue_capacity"]
    assert pool.capacity <= min(found["queue_capacity"], found["stairway_capacity"])
    plain = planned(*options)
    assert found["stairway_capacity"] == plain["capacity"] and "waits" not in plain
    assert found["share_all_capacity"] == plain["share_all_capacity"]
    assert "Needed with a queue alone" in (tmp_path / "r.html").read_text("utf-8")


def test_a_scenario_keeps_its_exact_figures_for_the_pool_without_waits():
    printed = plan("trunk", "--max-wait", 10, "--arrivals", 400, "--no-report")
    assert "slots needed 62 46 " in " ".join(printed.split())
    assert "replaying 400 flows" in printed


@pytest.mark.parametrize("text", ["a=-1", "a=nan", "a=", "soon", "2e6", "z=1"])
def test_a_bad_wait_is_refused(text):
    with pytest.raises(BadRequest, match=r"is not a wait|no class 'z'"):
        with_waits(pool_of(1), [text])
