"""A bound on the memory that a port's peers can make the daemon hold, all told."""

from admctl.server.fronts.listener import Peer, Report
from admctl.server.gateway_problems import Problem
from admctl.server.maxima import MAX_HELD_BYTES


class MemoryBudget:
    """Past the limit, the connection that holds most is cut."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._held: dict[Peer, int] = {}
        self._total = 0

    def charge(self, peer: Peer, held_bytes: int) -> None:
        """Note all that the peer now holds."""
        self._total += held_bytes - self._held.get(peer, 0)
        self._held[peer] = held_bytes
        if self._total > MAX_HELD_BYTES:
            greediest = max(self._held, key=self._held.__getitem__)
            self.release(greediest)
            greediest.cut()
            self._report(
                Problem.OVER_LIMIT,
                f"Unfinished requests and unread responses took {MAX_HELD_BYTES >> 20} MiB, the "
                "limit, so the connection with the most was cut.",
            )

    def release(self, peer: Peer) -> None:
        self._total -= self._held.pop(peer, 0)
