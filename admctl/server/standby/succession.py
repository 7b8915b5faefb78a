"""Whom this daemon took over from, and since when it has had no standby."""

from time import monotonic

from admctl.server import logs
from admctl.v1 import admission_pb2 as pb


class Succession:
    def __init__(self) -> None:
        self._predecessor = ""
        self._took_over_at: float | None = None
        self._alone_since: float | None = None

    def take_over(self, predecessor: str) -> None:
        """With no `predecessor`, it is the first to decide, and nothing is recorded."""
        if predecessor:
            self._predecessor = predecessor
            self._took_over_at = self._alone_since = monotonic()
            logs.info("took_over", f"Took over from {predecessor}.")

    def lose_last_standby(self) -> None:
        self._alone_since = monotonic()
        logs.warning("standby_left", "No standby is left on this host.")

    def describe(self, status: pb.DaemonStatus) -> None:
        """Call it once the role and the standbys are filled in."""
        if status.role != "leader":
            return
        if self._took_over_at is not None:
            status.took_over_from = self._predecessor
            status.took_over_seconds_ago = monotonic() - self._took_over_at
        if self._alone_since is not None and not status.standbys:
            status.alone_seconds = monotonic() - self._alone_since
