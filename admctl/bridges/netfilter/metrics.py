"""The bridge's own metrics. Decisions by class are the daemon's."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from admctl.bridges.netfilter import conntrack
from admctl.bridges.netfilter.bridge import Bridge
from admctl.net.addresses import TcpAddress, cannot_listen

_COUNTERS = {
    "accepted": "First packets that were let through.",
    "dropped": "First packets that were dropped.",
    "shed": "First packets that the kernel dropped without asking, in a flood.",
    "fallbacks": "Verdicts given without the daemon.",
    "unchecked": "Connections that passed without a verdict.",
    "unconfirmed": "Slots given back because the admitted packet made no connection.",
    "overruns": "Times the kernel dropped conntrack events.",
    "resyncs": "Times the conntrack table was read.",
}


class _Collector:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge

    def collect(self) -> Iterator[Metric]:
        session, counts = self._bridge.session, self._bridge.tracker.counts
        gauges = [
            ("flows", "Open connections that the bridge counts.", len(session.bookings)),
            ("conntrack_entries", "The kernel's entries, closed too.", conntrack.setting("count")),
            ("conntrack_max", "The most entries the kernel allows.", conntrack.setting("max")),
            ("daemon_up", "Whether the daemon is answering.", not session.problem),
        ]
        for name, meaning, value in gauges:
            yield GaugeMetricFamily(f"admctl_bridge_{name}", meaning, value)
        for name, meaning in _COUNTERS.items():
            yield CounterMetricFamily(f"admctl_bridge_{name}", meaning, counts[name])


def serve(bridge: Bridge, address: TcpAddress) -> None:
    registry = CollectorRegistry()
    registry.register(_Collector(bridge))
    ProcessCollector(registry=registry)
    try:
        start_http_server(address.port, address.host, registry)
    except OSError as error:
        raise cannot_listen(address, error) from None
