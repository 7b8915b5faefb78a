"""Finds the daemon that decides, among those that a caller was given.

A standby says that it is unavailable, a dead daemon refuses connections, and a frozen one says
nothing. So each target in turn is asked for its status, round after round, and no silent one may
keep the others waiting for long.
"""

import os
from functools import partial
from pathlib import Path
from ssl import SSLContext
from typing import NamedTuple

from google.protobuf.message import DecodeError

from admctl.client.channel import Channel, NoAnswer, NotLeading, Silent
from admctl.client.dial import dial_place, try_each_place
from admctl.client.sockets import Place, Timeout
from admctl.core.errors import AdmctlError, ConfigError
from admctl.net.addresses import Address, parse_targets
from admctl.v1.admission_pb2 import GetStatusRequest, GetStatusResponse

SERVICE = "/admctl.v1.Admission/"

File = str | os.PathLike[str] | None

ELECTION_SECONDS = 10.0  # ample for a standby to take the lead

_SINGLE_TRY_SECONDS = 1.0
# The wait for one of several targets, and the pause between rounds, grow with the time spent.
_FIRST_SILENCE_SECONDS, _SILENCES_PER_SEARCH = 0.1, 4
_SHORTEST_PAUSE_SECONDS, _PAUSES_PER_SEARCH = 0.005, 20


class Leader(NamedTuple):
    channel: Channel
    status: GetStatusResponse  # of its first pool


class Targets:
    def __init__(self, text: str, ca: File = None, cert: File = None, key: File = None) -> None:
        """A fault in these is an error now. Found on connecting, it would pass for an outage."""
        self.text = text
        self._addresses = parse_targets(text)
        self._files = [Path(file) for file in (ca, cert, key) if file]
        if len(self._files) not in (0, 3):
            raise ConfigError("Mutual TLS needs all of --ca, --cert and --key.")
        self.has_tls = bool(self._tls())
        self.are_several = len(self._addresses) > 1

    def pass_over_latest(self) -> None:
        """The daemon last found has stopped answering, so the next search asks it last."""
        self._addresses = [*self._addresses[1:], self._addresses[0]]

    async def find_leader(
        self, timeout: Timeout, gap_seconds: float, election_seconds: float = ELECTION_SECONDS
    ) -> Leader:
        """Keep trying for `gap_seconds`, or for `election_seconds` if a standby answers.

        A silent daemon gets the whole timeout. With no `gap_seconds`, each target is asked once.
        """
        try:
            tls = self._tls()
        except ConfigError as error:
            raise NoAnswer(str(error).rstrip(".")) from None
        left_at_first, failures = timeout.left, dict[Address, NoAnswer]()
        silence_seconds = _FIRST_SILENCE_SECONDS if gap_seconds else _SINGLE_TRY_SECONDS
        while True:
            for index, address in enumerate(addresses := self._addresses):
                if failures and timeout.left <= 0:
                    raise _summed_up(failures)
                turn = timeout.at_most(silence_seconds) if self.are_several else timeout
                try:
                    leader = await try_each_place(address, turn, partial(_ask, address, tls))
                except NoAnswer as failure:
                    failures[address] = failure
                else:
                    self._addresses = addresses[index:] + addresses[:index]
                    return leader
            spent, kinds = left_at_first - timeout.left, set(map(type, failures.values()))
            longest = election_seconds if NotLeading in kinds else gap_seconds
            if not gap_seconds or (spent >= longest and Silent not in kinds):
                raise _summed_up(failures)
            silence_seconds = max(_FIRST_SILENCE_SECONDS, spent / _SILENCES_PER_SEARCH)
            await timeout.sleep(max(_SHORTEST_PAUSE_SECONDS, spent / _PAUSES_PER_SEARCH))

    def _tls(self) -> SSLContext | None:
        """Read for each connection, so that renewed certificates are picked up."""
        if not self._files:
            return None
        from admctl.net.tls import client_context  # slow to import, and seldom needed

        return client_context(*self._files)


async def status_of(channel: Channel, pool: str, timeout: Timeout) -> GetStatusResponse:
    request = GetStatusRequest(pool=pool).SerializeToString()
    return GetStatusResponse.FromString(await channel.call(SERVICE + "GetStatus", request, timeout))


async def _ask(address: Address, tls: SSLContext | None, place: Place, timeout: Timeout) -> Leader:
    channel = await dial_place(address, address, tls, place, timeout)
    try:
        return Leader(channel, await status_of(channel, "", timeout))
    except BaseException as error:
        channel.close()
        if isinstance(error, AdmctlError | DecodeError):  # no daemon refuses this call: a proxy may
            raise NoAnswer(f"it gave no status: {str(error).rstrip('.')}") from None
        raise


def _summed_up(failures: dict[Address, NoAnswer]) -> NoAnswer:
    first, *others = failures.values()
    if not others:
        return first
    kind = type(first) if all(type(each) is type(first) for each in others) else NoAnswer
    return kind("; ".join(f"{address}: {why}" for address, why in failures.items()))
