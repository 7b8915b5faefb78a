"""Loading a CSV trace, and `admsim compare` on one, small and large."""

import time
from collections.abc import Iterator
from pathlib import Path

import duckdb

from admsim import scenario
from admsim.traces import read_trace
from benchmarks.speed.figures import Figure, require
from benchmarks.speed.processes import scratch_folder, timed_command
from benchmarks.speed.scale import Scale


def measure(scale: Scale) -> Iterator[Figure]:
    with scratch_folder() as folder:
        _compare_seconds(_write_trace(folder, 1000), 1000)  # compiles, if this is the first use
        for flows in map(scale.of, (10_000, 10_000_000)):
            seconds = _load_seconds(_write_trace(folder, flows), flows)
            yield Figure(f"loading {flows:,} flows", seconds, "s")
        for flows in map(scale.of, (10_000, 200_000)):
            seconds = _compare_seconds(_write_trace(folder, flows), flows)
            yield Figure(f"admsim compare, {flows:,} flows", seconds, "s")


def _write_trace(folder: Path, count: int) -> Path:
    slides = scenario.load("slides")
    flows = slides.flows(count, seed=0)
    columns = {"start_us": flows.start_us, "hold_us": flows.hold_us, "position": flows.position}
    query = """select start_us / 1e6 as start, hold_us / 1e6 as duration,
        $names[position + 1] as class from flows"""
    with duckdb.connect() as database:
        rows = database.register("flows", columns).sql(
            query, params={"names": slides.pool.class_names}
        )
        rows.write_csv(str(folder / "trace.csv"))
    return folder / "trace.csv"


def _load_seconds(trace: Path, count: int) -> float:
    pool, started = scenario.load("slides").pool, time.perf_counter()
    loaded = len(read_trace(trace, pool).flows)
    require(loaded == count, f"{loaded} of {count} flows were loaded.")
    return time.perf_counter() - started


def _compare_seconds(trace: Path, count: int) -> float:
    options = ("--trace", trace, "--report", trace.with_suffix(".html"), "--json")
    seconds, result = timed_command("admsim", "compare", "slides", *options)
    require(result["arrivals"] == count, f"{result['arrivals']} of {count} flows were compared.")
    return seconds
