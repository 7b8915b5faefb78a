"""The demo from start to end: warm up while the daemon starts, then play."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import RenderableType
from rich.live import Live

from admctl.cli import terminal
from admctl.cli.options import ConnectionOptions
from admctl.core.errors import ConfigError
from admctl.events import MICROSECONDS
from admsim.demo.daemon import Addresses
from admsim.demo.screen import picture
from admsim.demo.standing import Referee, Standing
from admsim.remote.drive import drive
from admsim.remote.target import connect
from admsim.remote.time_scale import accelerating
from admsim.run import simulate
from admsim.scenario import Scenario

# The first few dozen flows teach the learner most, so they pass slowly enough to watch.
_ACCELERATION = 1000
_REHEARSED_FLOWS = 5000


class Show:
    def __init__(self, scenario: Scenario, arrivals: int, seed: int) -> None:
        self._scenario, self._flows, self._seed = scenario, scenario.flows(arrivals, seed), seed
        self._referee = Referee(scenario, self._flows, seed)
        if self._referee.optimal_reward_rate <= 0:
            raise ConfigError(f"{scenario.source} has nothing to earn: give its classes rewards.")
        # This leaves the learner's kernels in the cache, so the daemon will not stall on them.
        simulate(scenario.pool, self._flows[:_REHEARSED_FLOWS])

    def play(self, addresses: Addresses, seconds: float, visible: bool) -> Standing:
        """With no seconds to fill, it runs flat out."""
        scenario, flows = self._scenario, self._flows
        span = (flows.start_us[-1] + 1) / MICROSECONDS
        time_scale = accelerating(span, seconds, _ACCELERATION) if seconds else None
        with (
            connect(ConnectionOptions(addresses.listen), scenario.pool.name) as daemon,
            _screen(visible) as draw,
        ):
            for result in drive(
                daemon, scenario.pool, flows, self._seed, scenario.traffic, time_scale
            ):
                standing = self._referee.standing(result, daemon.status)
                draw(picture(scenario, standing, len(flows), addresses))
        return standing

    def last_picture(self, standing: Standing) -> RenderableType:
        return picture(self._scenario, standing, len(self._flows), None)


@contextmanager
def _screen(visible: bool) -> Iterator[Callable[[RenderableType], object]]:
    """Call the result with each picture. The last is wiped on leaving."""
    if not visible:
        yield lambda picture: None
        return
    with Live(console=terminal.console(), auto_refresh=False, transient=True) as live:
        yield lambda picture: live.update(picture, refresh=True)
