"""How long `admctl flows --top` and `admctl why` take, when every flow has a source of its own."""

from collections.abc import Iterator
from statistics import median

from benchmarks.speed import daemon
from benchmarks.speed.figures import Figure, require
from benchmarks.speed.processes import timed_command
from benchmarks.speed.scale import Scale


def measure(scale: Scale) -> Iterator[Figure]:
    for live in scale.live_flows:
        with daemon.loaded(live) as ours:
            for arguments, count, expected in [
                (("flows", "--top", "source"), "holder_count", ours.workload.occupancy),
                (("flows", "--top", "class"), "flows", ours.workload.occupancy),
                (("why", "198.51.100.1"), "flows", 0),
            ]:
                runs = [
                    timed_command("admctl", *arguments, "--target", ours.server.address, "--json")
                    for _ in range(scale.rounds)
                ]
                command = " ".join(("admctl", *arguments))
                require(
                    all(answer[count] == expected for _, answer in runs), f"{command} miscounted."
                )
                seconds = median(seconds for seconds, _ in runs)
                yield Figure(f"{command}, {live:,} live", seconds, "s", at_most=1)
