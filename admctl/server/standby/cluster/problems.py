"""A cluster's problems, for the status: settings that differ, and state lost in a takeover."""

from collections.abc import Iterator, Sequence

from admctl.server import logs
from admctl.server.pools.registry import Pools
from admctl.server.standby.cluster.differences import Configs
from admctl.server.standby.cluster.election import now
from admctl.server.standby.cluster.follower import Follower
from admctl.v1.cluster_pb2 import FetchRequest

_SHOWN_SECONDS = 3600.0  # for which a past event stays among the problems


class ClusterProblems:
    """A standby learns of them from its `follower`, and a leader from its standbys' `requests`."""

    def __init__(self, pools: Pools) -> None:
        self._pools = pools
        self._recent: dict[str, float] = {}  # sentences, and when each was first said
        self._inherited: Configs = ()
        self._served: Configs | None = None  # its own and the inherited, until a reload

    def announce(self, event: str, sentence: str) -> None:
        logs.warning(event, sentence)
        self._recent[sentence] = now()

    def note_inherited(self, inherited: Configs) -> None:
        self._inherited, self._served = inherited, self._pools.configs

    def on_settings(self, follower: Follower | None, requests: Sequence[FetchRequest]) -> str:
        return " ".join(self._on_settings(follower, requests))

    def on_takeovers(self, follower: Follower | None, requests: Sequence[FetchRequest]) -> str:
        at, losses = now(), [each.loss for each in (follower, *requests) if each and each.loss]
        self._recent = {
            sentence: since
            for sentence, since in (dict.fromkeys(losses, at) | self._recent).items()
            if at - since < _SHOWN_SECONDS or sentence in losses  # or it would count as new
        }
        return " ".join(each for each, since in self._recent.items() if at - since < _SHOWN_SECONDS)

    def _on_settings(
        self, follower: Follower | None, requests: Sequence[FetchRequest]
    ) -> Iterator[str]:
        if follower and follower.differences:
            yield f"This standby differs from the leader, so is not ready: {follower.differences}."
        for each in requests:
            if each.differences:
                yield f"The standby at {each.standby} differs, so is not ready: {each.differences}."
        if self._pools.are_open and self._pools.configs is self._served:
            names = ", ".join(repr(each.name) for each in self._inherited)
            yield (
                f"This daemon serves pools that only the last leader's file had: {names}. Add them "
                "to its own, since a reload or a restart closes any that are not there."
            )
