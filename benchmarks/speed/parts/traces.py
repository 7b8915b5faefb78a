"""Loading a CSV trace, and `admsim compare` and `admsim plan` on every core."""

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
        yield Figure("admsim compare, 64 classes", _many_classes_seconds(folder, scale), "s")
        _plan_seconds(folder, 1000)  # compiles
        seconds = _plan_seconds(folder, flows := scale.of(200_000))
        yield Figure(f"admsim plan, an export of {flows:,} flows", seconds, "s", at_most=10)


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
    seconds, result = timed_command("admsim", "compare", "slides", *options, every_core=True)
    require(result["arrivals"] == count, f"{result['arrivals']} of {count} flows were compared.")
    return seconds


def _many_classes_seconds(folder: Path, scale: Scale) -> float:
    classes = "".join(f'[[pool.class]]\nname = "c{at}"\nreward = {64 - at}\n' for at in range(64))
    traffic = "".join(f"[traffic.c{at}]\nerlangs = 4\nmean_hold = 4\n" for at in range(64))
    (file := folder / "many.toml").write_text(
        f'[[pool]]\nname = "p"\ncapacity = 200\n{classes}{traffic}'
    )
    options = ("--arrivals", scale.of(30_000), "--report", folder / "many.html", "--json")
    seconds, result = timed_command("admsim", "compare", file, *options, every_core=True)
    require(len(result["policies"]["iga"]["blocking"]) == 64, "Not every class was compared.")
    return seconds


def _plan_seconds(folder: Path, count: int) -> float:
    """From Zeek's JSON, with a daily cycle, to a configuration and a report."""
    flows = scenario.load("daily-cycle").flows(count, seed=0)
    columns = {"start_us": flows.start_us, "hold_us": flows.hold_us, "position": flows.position}
    export = folder / "conn.json"
    with duckdb.connect() as database:
        database.register("flows", columns).execute(f"""copy (
            select 1.7e9 + start_us / 1e6 as ts, hold_us / 1e6 as duration, 'tcp' as proto,
                '10.0.0.' || start_us % 250 as "id.orig_h", '192.0.2.1' as "id.resp_h",
                [5060, 443, 6881][position + 1] as "id.resp_p" from flows
        ) to '{export}'""")
    options = ("--write-config", folder / "new.toml", "--report", folder / "plan.html", "--json")
    seconds, result = timed_command("admsim", "plan", export, *options, every_core=True)
    kept = (result["blocking"][name] <= most for name, most in result["max_blocking"].items())
    require(result["arrivals"] == count and all(kept), "The plan does not meet its targets.")
    return seconds
