"""Learning through a real daemon, which is told no rates."""

import asyncio
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from admctl import config
from admctl.config import ClassConfig, PoolConfig
from admctl.core.policy import Policy
from admctl.core.request import widen
from admctl.events import Op, Outcome
from admctl.learning.step import Step
from admctl.pool.pool import Pool
from admctl.server.learner import child as learner_child
from admctl.server.learner.process import LearnerFailed, LearnerProcess
from admctl.server.learner.shared_log import shared_buffer
from admctl.server.pools.live_pool import LivePool
from admctl.solver.models.one_slot import Model
from admctl.v1 import admission_pb2 as pb
from tests.daemon import wait_until
from tests.server.tools import BULK, CLASSES, decide, events, poisson, pool_toml

SLIDES = {
    "capacity": 10,
    "learner": "iga",
    "classes": [{"name": f"worth-{reward}", "reward": reward} for reward in (20, 15, 4, 3)],
}
RATES, MEAN_HOLD, BEST_REWARD_RATE = (0.1, 0.2, 0.4, 0.3), 20, 4.943404


def limits(status):
    return [each.limit for each in status.classes]


def test_the_slides_case_is_within_half_a_percent_of_the_optimum_in_19_of_20_seeds(events_clock):
    events_clock.rewrite("".join(pool_toml(f"seed-{seed}", **SLIDES) for seed in range(20)))
    model = Model(config.load(events_clock.config_file).pool(), RATES, MEAN_HOLD)
    shares = []
    for seed in range(20):
        decide(events_clock, poisson(RATES, MEAN_HOLD, 5000, seed), pool=f"seed-{seed}")
        shares.append(
            model.reward_rate(limits(events_clock.status(f"seed-{seed}"))) / BEST_REWARD_RATE
        )
    assert sum(share >= 0.995 for share in shares) >= 19, shares
    assert model.reward_rate([10] * 4) / BEST_REWARD_RATE == pytest.approx(0.70, abs=0.01)


@pytest.mark.parametrize("batch_size", [1, 7, 256, 65_536])
def test_the_same_events_give_the_same_outcomes_in_process_and_over_grpc(events_clock, batch_size):
    events_clock.fresh_pool(**SLIDES, lease_seconds=60)
    records = poisson(RATES, MEAN_HOLD, min(400 * batch_size, 3000), seed=1)
    pool = Pool(config.load(events_clock.config_file).pool())
    expected = pool.decide(records).tolist()
    assert len(pool.changes) > 1 and pool.engine.expired
    assert decide(events_clock, records, batch_size) == expected
    assert events_clock.status().limits == pool.engine.limits


@pytest.mark.parametrize(
    "settings", [{"learner": "sage"}, {"learner": "iga-window"}, {"learner": "iga", "servers": 2}]
)
def test_sizes_that_a_learner_cannot_handle_are_counted_and_pause_it(events_clock, settings):
    daemon = events_clock.fresh_pool(capacity=20, **settings)
    at_first = limits(daemon.status())
    decide(daemon, events(Op.ADMIT, [10**6]), sizes=np.array([5], "<u4").tobytes())
    traffic = poisson([2, 4], 10, 500, seed=0)
    decide(daemon, traffic)
    assert (daemon.status().occupancy, limits(daemon.status())) == (5, at_first)
    assert "sizes, which some requests have" in " ".join(daemon.own_problems())

    decide(daemon, events(Op.RELEASE, [10**6]))
    traffic["time_us"] += daemon.status().time_us
    decide(daemon, traffic)
    assert not daemon.own_problems()


def test_shadow_mode_counts_the_rejections_that_enforcement_makes(events_clock):
    events_clock.rewrite(
        pool_toml("enforced", **SLIDES) + pool_toml("shadow", shadow=True, **SLIDES)
    )
    rejected = {}
    for name in ("enforced", "shadow"):
        outcomes = decide(events_clock, poisson(RATES, MEAN_HOLD, 2000, seed=2), pool=name)
        rejected[name] = [each.rejected for each in events_clock.status(name).classes]
    assert rejected["shadow"] == rejected["enforced"]
    assert outcomes.count(Outcome.SHADOW_REJECTED) == sum(rejected["enforced"]) > 500


def test_under_light_load_nothing_is_rejected(events_clock):
    events_clock.fresh_pool(**SLIDES | {"capacity": 60})
    assert set(decide(events_clock, poisson(RATES, MEAN_HOLD, 3000, seed=3))) == {
        Outcome.ADMITTED,
        Outcome.RELEASED,
    }
    assert events_clock.status().learner.steps > 0


def test_the_learner_stays_inside_bounds_and_a_class_pinned_to_zero_gets_nothing(events_clock):
    bounds = [{}, {"max_limit": 9}, {"min_limit": 8}, {"max_limit": 0}]
    classes = [each | extra for each, extra in zip(SLIDES["classes"], bounds, strict=True)]
    events_clock.fresh_pool(**SLIDES | {"classes": classes})
    decide(events_clock, poisson(RATES, MEAN_HOLD, 3000, seed=4))
    changes = events_clock.stub.GetPolicyHistory(pb.GetPolicyHistoryRequest()).changes
    assert len(changes) > 1
    assert all(9 >= each.limits["worth-15"] >= each.limits["worth-4"] >= 8 for each in changes)
    assert events_clock.status().classes[3].admitted == 0


def test_hard_retries_take_no_slot_and_do_not_inflate_the_learnt_rate(events_clock):
    classes = [CLASSES[0], CLASSES[1] | {"max_limit": 0}]
    events_clock.fresh_pool(capacity=10, learner="iga", classes=classes)
    records = poisson((0.5, 1.0), 10, 3000, seed=5)
    decide(events_clock, np.repeat(records, np.where(records["class"] == BULK, 8, 1)))
    status = events_clock.status()
    assert (status.arrivals, status.occupancy) == (3000, 0)
    assert status.classes[1].rejected > 15_000
    assert status.classes[1].arrival_rate == pytest.approx(1.0, rel=0.25)


def test_a_frozen_learner_stays_still_until_it_is_resumed(events_clock):
    events_clock.fresh_pool(**SLIDES)
    before, after = np.array_split(poisson(RATES, MEAN_HOLD, 2000, seed=6), 2)
    events_clock.stub.SetPolicy(pb.SetPolicyRequest(frozen=True))
    decide(events_clock, before)
    assert limits(events_clock.status()) == [10] * 4
    events_clock.stub.SetPolicy(pb.SetPolicyRequest(frozen=False))
    decide(events_clock, after)
    assert limits(events_clock.status())[3] < 8


def test_a_reload_keeps_what_was_learnt(events_clock):
    events_clock.fresh_pool(**SLIDES)
    decide(events_clock, poisson(RATES, MEAN_HOLD, 1000, seed=7))
    before = events_clock.status()
    after = events_clock.change_pool(**SLIDES, lease_seconds=500).status()
    after.learner.estimates_age_seconds = before.learner.estimates_age_seconds  # it runs on
    assert (after.classes, after.learner) == (before.classes, before.learner)
    assert limits(after)[3] < 8


class Overload:
    """Traffic on the wall clock: each round asks for four times the slots, then gives them back."""

    def __init__(self, daemon):
        self.daemon, self.next_id = daemon, 1

    def round(self):
        ids = range(self.next_id, self.next_id + 40)
        self.next_id += len(ids)
        outcomes = decide(self.daemon, events(Op.ADMIT, ids, [2, 2, 2, 1] * 10))
        decide(self.daemon, events(Op.RELEASE, ids))
        assert Outcome.ADMITTED in outcomes
        return self.daemon.status()

    def until(self, condition):
        wait_until(lambda: condition(self.round()))


def test_on_the_wall_clock_a_child_learns_and_its_troubles_never_stop_decisions(wall):
    traffic = Overload(wall.fresh_pool(capacity=10, learner="iga"))
    traffic.until(lambda status: status.limits["bulk"] < 10)
    (child,) = wall.children()
    assert os.getpriority(os.PRIO_PROCESS, child) > os.getpriority(os.PRIO_PROCESS, 0)

    os.kill(child, signal.SIGSTOP)  # as busy as a learner can be
    for _ in range(20):
        stalled = traffic.round()
    os.kill(child, signal.SIGKILL)
    traffic.until(lambda status: status.learner.failures)
    assert wall.metric("admctl_learner_failures_total") == 1
    assert "process died" in wall.logged("learner_failed")[-1]["message"]

    traffic.until(lambda status: status.learner.steps > stalled.learner.steps)
    assert wall.children() not in ([], [child])
    assert not wall.own_problems()


def test_the_child_follows_a_log_that_a_reload_has_replaced(wall):
    traffic = Overload(wall.fresh_pool(capacity=10, learner="iga"))
    traffic.until(lambda status: status.learner.steps)
    steps = wall.change_pool(capacity=200_000, learner="iga").status().learner.steps
    traffic.until(lambda status: status.learner.steps > steps and status.classes[0].arrival_rate)
    assert wall.status().learner.failures == 0


def pool_with_a_step_due():
    pool = Pool(PoolConfig("p", 4, (ClassConfig("a", 2), ClassConfig("b", 1))), 0, shared_buffer)
    pool.decide(events(Op.ADMIT, range(1, 100)), now_us=1)
    return pool


def test_a_hung_learner_is_killed():
    async def hang():
        learner = LearnerProcess(patience_seconds=0.2)
        step = asyncio.create_task(learner.learn(pool_with_a_step_due()))
        while not (pid := learner.pid):
            await asyncio.sleep(0)
        os.kill(pid, signal.SIGSTOP)
        with pytest.raises(LearnerFailed, match="no answer"):
            await step
        return pid

    assert not Path(f"/proc/{asyncio.run(hang())}").exists()


def test_arrivals_during_a_step_call_for_another_and_an_operators_deed_voids_it():
    deeds = [
        lambda pool: None,
        lambda pool: pool.decide(events(Op.ADMIT, range(1000, 9000)), now_us=2),
        lambda pool: pool.set_limits({"b": 1}, "by hand"),
        lambda pool: pool.reconfigure(replace(pool.config, shadow=True)),
        lambda pool: setattr(pool, "frozen", True),
    ]

    async def race(learner, deed):
        pool = pool_with_a_step_due()
        moment = pool.moment

        def act_once_asked():
            deed(pool)
            return moment()

        pool.moment = act_once_asked
        await learner.learn(pool)
        return pool.steps_taken, pool.step_is_due

    async def races():
        learner = LearnerProcess()
        steps = [await race(learner, deed) for deed in deeds]
        learner.stop()
        return steps

    assert asyncio.run(races()) == [(1, False), (1, True), *[(0, False)] * 3]


@pytest.mark.parametrize("learn", [lambda *_: 1 / 0, lambda *_: Step(Policy((float("nan"),)), "")])
def test_a_learner_that_fails_in_line_leaves_the_batch_whole(monkeypatch, learn):
    monkeypatch.setattr(learner_child, "learner_named", lambda name: learn)
    live = LivePool(Pool(PoolConfig("p", 50, (ClassConfig("a", 1),))), on_wall_clock=False)
    outcomes = asyncio.run(live.gatherer.decide(widen(events(Op.ADMIT, range(1, 61)))))
    assert outcomes == bytes([Outcome.ADMITTED] * 50 + [Outcome.REJECTED_FULL] * 10)
    assert (live.learner_failures, live.limits) == (1, {"a": 50})
