import asyncio
import os

import pytest

from admctl.config import ClassConfig, PoolConfig
from admctl.core.errors import ConfigError
from admctl.events import Op, Outcome
from admctl.server.pools.registry import Pools
from admctl.server.process.reloads import _read_again
from admctl.server.process.settings import Options
from admctl.v1 import admission_pb2 as pb
from tests.daemon import PATIENCE_SECONDS, wait_until
from tests.server.tools import CLASSES, GOLD, decide, events, pool_toml


def rewritten(file, text):
    file.write_text(text)


def renamed_over(file, text):
    file.with_name("draft").write_text(text)
    file.with_name("draft").replace(file)


def swapped_by_symlink(file, text):
    """As Kubernetes updates a ConfigMap: the file is a link through a link to a folder."""
    version = file.with_name(f"version-{os.urandom(4).hex()}")
    version.mkdir()
    (version / file.name).write_text(text)
    file.with_name("..new").symlink_to(version.name)
    file.with_name("..new").replace(file.with_name("..data"))
    if not file.is_symlink():
        file.with_name("draft").symlink_to(f"..data/{file.name}")
        file.with_name("draft").replace(file)


def test_a_file_is_reloaded_however_it_changes_with_flows_and_counts_kept(wall):
    wall.fresh_pool()
    decide(wall, events(Op.ADMIT, range(1, 7), GOLD))
    ways = [rewritten, renamed_over, swapped_by_symlink, swapped_by_symlink]
    for capacity, change in enumerate(ways, 5):
        change(wall.config_file, pool_toml(wall.pool_name, capacity=capacity))
        wait_until(lambda wanted=capacity: wall.status().capacity == wanted, every=0.1)
        gold = wall.status().classes[0]
        assert (gold.limit, gold.live, gold.admitted, gold.rejected) == (capacity, 4, 4, 2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "missing the key `pool`"),
        ("[[pool]", "not valid TOML"),
        (pool_toml(capacty=3), "the nearest valid one is 'capacity'"),
        (pool_toml(learner="q-learning"), "only in the simulator"),
        (pool_toml(capacity=10**10), "1000000000"),
    ],
)
def test_a_bad_file_is_reported_and_ignored(wall, text, cause):
    wall.fresh_pool()
    wall.rewrite(text)
    status = wall.status()
    assert status.pool == wall.pool_name
    assert cause in status.problems[0]
    assert wall.metric("admctl_reload_failing") == 1
    assert wall.change_pool().metric("admctl_reload_failing") == 0


def test_a_fault_in_reading_the_file_is_a_refusal_and_not_the_daemons_end(monkeypatch):
    monkeypatch.setattr(Options, "load", lambda _: 1 / 0)
    with pytest.raises(ConfigError, match="ZeroDivisionError"):
        _read_again(Options())


def test_a_pipe_in_place_of_the_file_is_refused_and_not_waited_for(wall):
    wall.fresh_pool()
    os.mkfifo(pipe := wall.config_file.with_name("pipe"))
    pipe.replace(wall.config_file)
    (problem,) = wait_until(wall.own_problems)
    assert "is not a regular file" in problem
    assert wall.change_pool(capacity=9).status().capacity == 9


def test_flows_keep_their_classes_when_these_are_reordered_added_and_removed(wall):
    wall.fresh_pool()
    decide(wall, events(Op.ADMIT, [1, 2, 3], [1, 2, 2]))
    wall.change_pool(classes=[{"name": "new"}, CLASSES[1]], lease_seconds=99, shadow=True)
    status = wall.status()
    assert [(each.name, each.live) for each in status.classes] == [("new", 0), ("bulk", 2)]
    assert (status.occupancy, status.lease_seconds, status.shadow) == (3, 99, True)
    assert decide(wall, events([Op.ADMIT, Op.RELEASE], [1, 1])) == [
        Outcome.RENEWED,
        Outcome.RELEASED,
    ]


def test_a_pool_removed_by_mistake_comes_back_with_its_flows(wall):
    name = wall.fresh_pool().pool_name
    decide(wall, events(Op.ADMIT, [1, 2]))
    wall.fresh_pool()
    wall.rewrite(pool_toml(name))
    assert wall.status().occupancy == 2


def test_a_watcher_that_names_no_pool_follows_whichever_is_first(wall):
    name = wall.fresh_pool().pool_name
    watch = wall.stub.WatchPolicy(pb.WatchPolicyRequest(), timeout=PATIENCE_SECONDS)
    assert next(watch).capacity == 4
    wall.rewrite(pool_toml("put-ahead", capacity=7) + pool_toml(name))
    assert next(watch).capacity == 7
    watch.cancel()


def test_a_change_that_needs_a_restart_says_so(wall):
    wall.rewrite('[tls]\ncert = "a"\nkey = "b"\nclient_ca = "c"\n' + pool_toml())
    assert wall.own_problems() == ["The change to tls needs a restart."]


def test_a_stop_in_mid_reload_leaves_no_removed_pool_running():
    kept, *removed = (PoolConfig(name, 1, (ClassConfig("any"),)) for name in "abc")

    async def stop_in_mid_reload():
        async with asyncio.TaskGroup() as tasks:
            pools = Pools("wall", None, tasks)
            await pools.configure([kept, *removed])
            await pools.open()
            disk = asyncio.Event()
            for live in pools:
                live.close = disk.wait
            reload = tasks.create_task(pools.configure([kept]))
            await asyncio.sleep(0)  # it now waits for the first removed pool to close
            reload.cancel()
            disk.set()
            await pools.close()
            running = asyncio.all_tasks() - {asyncio.current_task()}
            assert all(task.cancelling() for task in running)

    asyncio.run(stop_in_mid_reload())
