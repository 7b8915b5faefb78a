"""Prometheus metrics, read from the pools' own counters when scraped."""

import functools
import math
import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from prometheus_client import PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from admctl.events import MICROSECONDS
from admctl.server.calls.status import daemon_status, status_of
from admctl.server.fronts.http import Response
from admctl.server.pacing import pause
from admctl.server.pools.latency import BOUNDS_US
from admctl.server.pools.live_pool import LivePool
from admctl.server.pools.registry import Pools
from admctl.v1 import admission_pb2 as pb

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_SAMPLES_PER_SLICE = 64
_RIVALS = ("baseline", "no_control")

# Each table maps a metric's name to the field it is read from and its help.
_BY_POOL = {
    "capacity": ("capacity", "Slots in all."),
    "backend_addresses": ("backend_addresses", "Addresses that the capacity follows."),
    "backends_failing": ("backends_failing", "1 while the backends cannot be looked up."),
    "gateways": ("gateway_count", "Gateways, or their workers, whose connections are watched."),
    "freed_for_gateways_total": ("freed_for_gateways", "Flows of dead gateways, or lost releases."),
    "occupancy": ("occupancy", "Slots in use."),
    "load_slots": ("load", "Slots really in use, with the flows that shadow mode let through."),
    "idle_seconds": ("traffic.idle_seconds", "Time since a flow last asked for a slot."),
    "blocking_span_seconds": ("traffic.last_hour_seconds", "The time that blocking_ratio covers."),
    "shadow": ("shadow", "1 if every flow is let through, whatever the decision."),
    "arrivals_total": ("arrivals", "Flows that were admitted or rejected, retries aside."),
    "calls_total": ("traffic.calls", "Calls decided, from any front."),
    "leases_expired_total": ("expired", "Flows whose leases ran out."),
    "learner_steps_total": ("learner.steps", "Learning steps taken."),
    "learner_failures_total": ("learner.failures", "Learning steps that failed or hung."),
    "learner_frozen": ("learner.frozen", "1 if an operator has stopped the learner."),
    "estimated_gain_ratio": ("learner.gain", "Estimated extra reward over sharing all slots."),
    "slots_needed": ("learner.slots_needed", "About how many slots would meet every target."),
    "estimates_age_seconds": ("learner.estimates_age_seconds", "Age of the estimates' traffic."),
}
_BY_CLASS = {
    "limit": ("limit", "A flow is admitted if occupancy then stays within this."),
    "live_flows": ("live", "Flows that hold slots."),
    "held_slots": ("slots", "Slots that the class's flows hold."),
    "shadowed_flows": ("shadowed", "Running flows that only shadow mode let through."),
    "dropped_by_gateways_total": ("dropped_by_gateways", "First packets dropped without asking."),
    "unreleased_seconds": ("unreleased_seconds", "Time with no release, if some seem missing."),
    "min_slots": ("min_slots", "Slots that are always there for the class."),
    "max_slots": ("max_slots", "The most slots that the class may hold."),
    "max_blocking_ratio": ("max_blocking", "The class's target."),
    "over_target": ("over_target", "1 if the last hour's blocking is clearly over the target."),
    "reward_earned": ("earned", "Reward earned so far. Holding costs make it fall."),
    "estimated_arrivals_per_second": ("arrival_rate", "The learner's estimate of the rate."),
    "estimated_hold_seconds": ("mean_hold_seconds", "The learner's estimate of the mean hold."),
}
_BY_WAITING_CLASS = {
    "waiting_flows": ("waiting", "Flows that are waiting for slots."),
    "max_wait_seconds": ("waits.max_wait_seconds", "The longest that a flow may wait."),
    "waits_ran_out_total": ("waits.ran_out", "Waits that reached their deadline."),
    "waits_abandoned_total": ("waits.callers_left", "Waits that their callers ended."),
}
_BY_JOURNAL = {
    "state_failing": ("failing", "1 while state cannot be stored."),
    "state_write_failures_total": ("write_failures", "Writes of state that failed."),
    "state_written_bytes_total": ("bytes_written", "Bytes of state written."),
    "state_size_bytes": ("disk_bytes", "The size of the pool's state files."),
    "state_snapshots_total": ("snapshots", "Snapshots completed."),
    "state_losses": ("losses", "Damaged state files found at start."),
}
_BY_DAEMON = {
    "open_connections": ("connections", "gRPC connections."),
    "json_calls_total": ("json_calls", "JSON calls taken."),
    "open_streams": ("streams", "Streaming calls in progress."),
}
_BY_CLUSTER = {
    "standbys": ("standbys", "Daemons that are ready to take over from this one."),
    "standby_lag_seconds": ("lag_seconds", "How far it, or its best standby, is behind."),
    "etcd_reachable": ("etcd_reachable", "1 while the cluster's etcd answers."),
}
_BY_PROBLEM = {
    "reload_failing": (["configuration", "certificates"], "1 while a refused file is on disk."),
    "certificate_expired": (["expiry"], "1 while the certificate in use is out of date."),
}


class _Families(NamedTuple):
    """A collector, as prometheus_client wants one."""

    families: Sequence[Metric]

    def collect(self) -> Sequence[Metric]:
        return self.families


async def scrape(pools: Pools) -> Response:
    """Each pool is read at one instant, and rendered in slices so that decisions go on."""
    texts: dict[str, list[bytes]] = {}
    samples = 0
    for families in [_daemon_families(pools), *(_pool_families(pools, p) for p in pools)]:
        for family in families:
            for part in _split(family):
                _render(part, texts.setdefault(family.name, []))
                samples += len(part.samples) + 1
                if samples >= _SAMPLES_PER_SLICE:
                    samples = 0
                    await pause()
    return Response(b"".join(text for parts in texts.values() for text in parts), _CONTENT_TYPE)


def _split(family: Metric) -> Iterator[Metric]:
    for start in range(0, len(family.samples), _SAMPLES_PER_SLICE):
        part = Metric(family.name, family.documentation, family.type)
        part.samples = family.samples[start : start + _SAMPLES_PER_SLICE]
        yield part


def _render(part: Metric, earlier: list[bytes]) -> None:
    """Only a family's first part keeps its HELP and TYPE lines."""
    text = generate_latest(_Families([part]))
    earlier.append(text.split(b"\n", 2)[2] if earlier else text)


def _family(name: str, help_: str, labels: Sequence[str], values: Mapping[Any, float]) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"admctl_{name}", help_, labels=labels)
    for label_values, value in values.items():
        family.add_metric(label_values, value)
    return family


def _pool_families(pools: Pools, live: LivePool) -> Iterator[Metric]:
    status = status_of(pools, live)
    health = live.journal.health if live.journal else None
    pool = status.pool
    yield from _decisions(status)
    yield from _comparison(status)
    yield from _waits(status)
    for name, (field, help_) in _BY_POOL.items():
        yield _family(name, help_, ["pool"], {(pool,): _reading(status, field)})
    for name, (field, help_) in _BY_CLASS.items():
        values = {(pool, each.name): _reading(each, field) for each in status.classes}
        yield _family(name, help_, ["pool", "class"], values)
    for name, (field, help_) in _BY_JOURNAL.items():
        yield _family(name, help_, ["pool"], {(pool,): getattr(health, field, 0)})
    notes = {(pool,): len(live.pool.step.notes)}
    yield _family("learner_notes", "Things that the learner asks to be put right.", ["pool"], notes)
    yield _latency(live)


def _reading(message: Any, path: str) -> float:
    """A field's value; NaN if it is unset, as an estimate is until the learner has made it."""
    *parents, field = path.split(".")
    message = functools.reduce(getattr, parents, message)
    unset = message.DESCRIPTOR.fields_by_name[field].has_presence and not message.HasField(field)
    return math.nan if unset else getattr(message, field)


def _decisions(status: pb.GetStatusResponse) -> Iterator[Metric]:
    counts: dict[tuple[str, ...], float] = {
        (status.pool, each.name, outcome): count
        for each in status.classes
        for outcome, count in sorted(each.outcomes.items())
    }
    counts[status.pool, "", "unknown_flow"] = status.unknown_flows
    yield _family("decisions_total", "Events by outcome.", ["pool", "class", "outcome"], counts)
    counts = {
        (status.pool, each.name, cause): count
        for each in status.classes
        for cause, count in sorted(each.causes.items())
    }
    yield _family("rejections_total", "Rejections by cause.", ["pool", "class", "cause"], counts)
    shares = {
        (status.pool, each.name): each.last_hour.rejected / (each.last_hour.requests or math.nan)
        for each in status.classes
    }
    yield _family("blocking_ratio", "The last hour's blocking.", ["pool", "class"], shares)


def _comparison(status: pb.GetStatusResponse) -> Iterator[Metric]:
    pool, comparison, made = status.pool, status.comparison, status.HasField("comparison")
    scores = {limits: getattr(comparison, limits) for limits in ("actual", *_RIVALS)}
    rewards = {(pool, limits): each.reward if made else math.nan for limits, each in scores.items()}
    blocking = {
        (pool, each.name, limits): score.blocking.get(each.name, math.nan)
        for each in status.classes
        for limits, score in scores.items()
    }
    behind = {(pool, limits): getattr(comparison, f"behind_{limits}") for limits in _RIVALS}
    by_pool, by_class = ["pool", "limits"], ["pool", "class", "limits"]
    yield _family("compared_reward", "Reward on the latest flows.", by_pool, rewards)
    yield _family("compared_blocking_ratio", "Blocking of the latest flows.", by_class, blocking)
    age = {(pool,): comparison.age_seconds if made else math.nan}
    yield _family("compared_age_seconds", "Age of the last of those flows.", ["pool"], age)
    yield _family("learner_behind", "1 if these limits would have done better.", by_pool, behind)


def _waits(status: pb.GetStatusResponse) -> Iterator[Metric]:
    classes = {(status.pool, each.name): each for each in status.classes if each.HasField("waits")}
    for name, (field, help_) in _BY_WAITING_CLASS.items():
        values = {labels: _reading(each, field) for labels, each in classes.items()}
        yield _family(name, help_, ["pool", "class"], values)
    family = HistogramMetricFamily(
        "admctl_wait_duration_seconds", "Waits that have ended.", labels=["pool", "class"]
    )
    for labels, each in classes.items():
        buckets = _cumulative(status.wait_bucket_seconds, each.waits.buckets)
        family.add_metric(labels, buckets, each.waits.total_seconds)
    yield family


def _cumulative(bounds: Iterable[float], counts: Iterable[int]) -> list[tuple[str, float]]:
    return list(zip([*map(str, bounds), "+Inf"], accumulate(counts), strict=True))


def _latency(live: LivePool) -> Metric:
    family = HistogramMetricFamily(
        "admctl_batch_duration_seconds", "Time to decide and store a batch.", labels=["pool"]
    )
    buckets = _cumulative((bound / MICROSECONDS for bound in BOUNDS_US), live.latency.counts)
    family.add_metric([live.config.name], buckets, live.latency.total_us / MICROSECONDS)
    return family


def _daemon_families(pools: Pools) -> Iterator[Metric]:
    daemon, problems = daemon_status(pools), pools.gateway_problems
    build = (daemon.version, platform.python_version(), daemon.transport)
    yield _family("build_info", "Always 1.", ["version", "python", "transport"], {build: 1})
    for name, (field, help_) in _BY_DAEMON.items():
        yield _family(name, help_, [], {(): _reading(daemon, field)})
    cluster = (daemon.cluster,)
    role = {cluster: daemon.role == "leader"}
    yield _family("leader", "1 while this daemon decides.", ["cluster_name"], role)
    for name, (field, help_) in _BY_CLUSTER.items():
        yield _family(name, help_, ["cluster_name"], {cluster: _reading(daemon, field)})
    for name, (topics, help_) in _BY_PROBLEM.items():
        yield _family(name, help_, [], {(): any(topic in pools.problems for topic in topics)})
    counts: Mapping[Any, int]
    for name, label, counts, help_ in (
        ("reloads_total", "result", pools.reloads, "Readings of a changed configuration."),
        ("requests_refused_total", "code", problems.refusals, "Malformed or oversized calls."),
        ("gateway_problems_total", "kind", problems.counts, "What may make gateways fail open."),
    ):
        yield _family(name, help_, [label], {(str(key),): count for key, count in counts.items()})
    yield _family(
        "learner_cpu_seconds_total", "CPU time spent learning.", [], {(): pools.learner.cpu_seconds}
    )
    yield from PROCESS_COLLECTOR.collect()
