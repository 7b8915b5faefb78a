import itertools
import re
import subprocess
import sys
import time

import numpy as np
import pytest
from pytest import approx

from admctl import config
from admctl.cli.options import ConnectionOptions
from admsim import scenario
from admsim.remote.drive import drive
from admsim.remote.target import connect
from admsim.remote.time_scale import steady
from admsim.run import simulate
from admsim.traffic.flows import Flows
from tests.daemon import PATIENCE_SECONDS, Daemon, wait_until
from tests.simulator.helpers import flows_of

EXAMPLES = (
    "slides",
    "ucrl-ac",
    "retries",
    "lost-releases",
    "heavy-tailed",
    "shared-link",
    "greedy-source",
)
BATCH_SIZES = (1, 7, 4096)
WAITING = ("slides", "retries", "lost-releases", "shared-link")


def pool_text(example, name, settings=""):
    """The example's pool under another name, without its traffic."""
    text = scenario.locate(example).read_text("utf-8").partition("[traffic.")[0]
    return text.replace('name = "uplink"', f'name = "{name}"\n{settings}')


def with_waits(text):
    """Of 0.7 s for the first class, and three times as long for each next."""
    waits = (0.7 * 3**position for position in itertools.count())
    return re.sub(
        r"\[\[pool.class]]", lambda at: f"{at[0]}\nmax_wait_seconds = {next(waits)}", text
    )


def scenario_file(folder, example, name, settings=""):
    text = scenario.locate(example).read_text("utf-8")
    path = folder / f"{name}.toml"
    path.write_text(pool_text(example, name, settings) + text[text.index("[traffic.") :], "utf-8")
    return path


@pytest.fixture(scope="module")
def replaying(tmp_path_factory):
    """A pool for each test, since each needs a cold start."""
    pools = [
        *(pool_text(example, example) for example in EXAMPLES),
        *(pool_text("slides", f"ties-{size}", "lease_seconds = 5") for size in BATCH_SIZES),
        *(pool_text("slides", name, f'learner = "{name}"') for name in ("iga", "sage", "fixed")),
        *(with_waits(pool_text(example, f"{example}-waits")) for example in WAITING),
        with_waits(pool_text("slides", "exported", 'learner = "fixed"')),
        pool_text("slides", "shadow", "shadow = true"),
        *(pool_text("slides", name, 'learner = "fixed"') for name in ("twice", "batched", "cut")),
    ]
    with Daemon(tmp_path_factory.mktemp("replay"), "".join(pools), "--clock", "events") as daemon:
        yield daemon


def assert_same_as_in_process(daemon, name, flows, traffic=(), **options):
    pool = config.load(daemon.config_file).pool(name)
    with connect(ConnectionOptions(daemon.address), name) as target:
        *_, remote = drive(target, pool, flows, 3, traffic, **options)
    local = simulate(pool, flows, 3, traffic=traffic)
    assert (remote.fates == local.fates).all()
    assert (remote.classes, remote.limits) == (local.classes, local.limits)
    assert 0 < remote.admitted < remote.arrivals and len(remote.history) > 1
    assert daemon.status(name).occupancy == 0
    return remote


@pytest.mark.parametrize("example", EXAMPLES)
def test_a_daemon_gives_each_flow_the_same_fate_as_a_run_in_process(replaying, example):
    case = scenario.load(example)
    assert_same_as_in_process(replaying, example, case.flows(1000, 3), case.traffic)


@pytest.mark.parametrize("example", WAITING)
def test_flows_that_wait_fare_the_same_too(replaying, example):
    case, name = scenario.load(example), f"{example}-waits"
    result = assert_same_as_in_process(replaying, name, case.flows(300, 3), case.traffic)
    assert any(each.mean_wait_seconds for each in result.classes.values())


def test_on_the_wall_clock_waits_keep_to_the_speed_and_outlast_a_restart(tmp_path):
    text = '[[pool]]\nname = "p"\ncapacity = 1\nclass = [{ name = "a", max_wait_seconds = 1e6 }]'
    flows = flows_of((0, 0.5), (0, 0), (0, 0))
    with Daemon(tmp_path, text) as daemon:
        pool = config.load(daemon.config_file).pool()
        with connect(ConnectionOptions(daemon.address), "p") as target:
            results = drive(target, pool, flows_of((0, 1e9), (0, 1)), time_scale=steady(1e8))
            assert [*results][-1].classes["a"].mean_seconds_to_refusal >= 1e6
        with connect(ConnectionOptions(daemon.address), "p") as target:
            results = drive(target, pool, flows)
            next(results)
            daemon.stop()
            daemon.start()
            assert [*results][-1].admitted == 3
        assert daemon.status().occupancy == 0


def test_the_log_is_exported_with_the_times_at_which_waiting_flows_came(replaying):
    flows = flows_of((0, 2, 3), *[(0, 9, 0)] * 9, (0.5, 1, 3), (1.5, 1, 0), (1.75, 1, 0))
    pool = config.load(replaying.config_file).pool("exported")
    with connect(ConnectionOptions(replaying.address), "exported") as target:
        *_, result = drive(target, pool, flows)
    assert result.fates["entered_us"][-3:].tolist() == [3_000_000, 2_000_000, -1]
    _, *rows = replaying.cli("export", "--pool", "exported").stdout.splitlines()
    assert [float(row.split(",")[0]) for row in rows] == (flows.start_us / 1e6).tolist()


@pytest.mark.parametrize("size", BATCH_SIZES)
def test_ties_and_flows_longer_than_a_lease_fare_the_same_at_any_batch_size(replaying, size):
    flows = scenario.load("slides").flows(150, 3)
    coarse = Flows(*(np.array([flows.start_us, flows.hold_us]) // 10**7 * 10**7), flows.position)
    assert_same_as_in_process(replaying, f"ties-{size}", coarse, batch_events=size)


def test_flows_that_need_no_answer_first_travel_in_full_batches(replaying):
    sizes = []
    with connect(ConnectionOptions(replaying.address), "batched") as target:
        decide = target.decide
        target.decide = lambda requests: sizes.append(len(requests)) or decide(requests)
        case = scenario.load("slides")
        list(drive(target, case.pool, case.flows(10_000, 0), batch_events=1000))
    assert np.median(sizes) == 1000


def test_shadow_mode_counts_the_rejections_that_enforcement_would_make(replaying):
    assert_same_as_in_process(replaying, "shadow", scenario.load("slides").flows(1000, 3))


@pytest.mark.parametrize("learner", ["iga", "sage"])
def test_the_command_reports_the_same_with_a_target(admsim_json, replaying, tmp_path, learner):
    file = scenario_file(tmp_path, "slides", learner, f'learner = "{learner}"')
    options = [file, "--arrivals", 8000, "--seed", 5]
    local = admsim_json("run", *options)
    remote = admsim_json("run", *options, "--target", replaying.address)
    regret = local.pop("regret")
    # The daemon keeps no history of a soft stairway's fractions.
    assert remote.pop("regret", None) == (approx(regret) if learner == "iga" else None)
    assert remote == local


def test_a_run_that_is_stopped_leaves_no_flows_behind(replaying, tmp_path):
    file = scenario_file(tmp_path, "slides", "cut")
    options = ["--target", replaying.address, "--speed", "50"]
    with subprocess.Popen([sys.executable, "-m", "admsim", "run", file, *options]) as run:
        try:
            wait_until(lambda: replaying.status("cut").occupancy > 5)
        finally:
            run.terminate()
        assert run.wait(PATIENCE_SECONDS) == 143
    assert replaying.status("cut").occupancy == 0


def test_a_second_run_carries_on_from_the_daemons_time(admsim_json, replaying, tmp_path):
    options = [scenario_file(tmp_path, "slides", "twice"), "--target", replaying.address]
    first, second = (admsim_json("run", *options, "--arrivals", 300) for _ in range(2))
    assert first == second
    assert replaying.status("twice").time_us > 2 * first["seconds"] * 1e6


def test_the_wall_clock_is_paced_and_left_with_no_flows(admsim_json, tmp_path):
    file = scenario_file(tmp_path, "slides", "live", 'learner = "fixed"')
    options = [file, "--arrivals", 500]
    with Daemon(tmp_path, file.read_text(), "--no-state") as daemon:
        began = time.monotonic()
        remote = admsim_json("run", *options, "--target", daemon.address, "--speed", 1000)
        assert time.monotonic() - began > remote["seconds"] / 1000
        status = daemon.status()
    assert remote == admsim_json("run", *options)
    assert (status.occupancy, status.arrivals) == (0, 500)


@pytest.mark.parametrize(
    ("example", "name", "options", "cause"),
    [
        ("slides", "fixd", [], "no pool 'fixd'"),
        ("ucrl-ac", "fixed", [], "no class 'high' and 'low'"),
        ("slides", "fixed", ["--learner", "sage"], "learner is 'fixed'"),
        ("slides", "fixed", ["--speed", 0], "--speed must be above 0"),
    ],
)
def test_a_run_that_does_not_fit_the_daemon_sends_nothing(
    admsim, replaying, tmp_path, example, name, options, cause
):
    file = scenario_file(tmp_path, example, name)
    status, out, err = admsim("run", file, "--target", replaying.address, *options)
    assert (status, out) == (1, "")
    assert cause in err
    assert replaying.status("fixed").arrivals == 0


def test_a_missing_daemon_is_reported_in_a_sentence(admsim, tmp_path):
    status, _, err = admsim("run", "slides", "--target", f"unix:{tmp_path}/none")
    assert status == 1 and re.fullmatch(r"No daemon is listening at .*\n", err)
