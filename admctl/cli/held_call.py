"""An Admit that the daemon holds while its flow waits. Hanging up ends the wait."""

from contextlib import suppress
from time import monotonic

from admctl.cli.connection import LeaderChannel
from admctl.client.channel import Channel, NoAnswer, Silent
from admctl.client.leader import SERVICE
from admctl.client.sockets import Timeout, run_blocking, wait_in_thread
from admctl.v1.admission_pb2 import AdmitRequest, AdmitResponse

_HEALTH_CHECK = "/grpc.health.v1.Health/Check"
_HEARTBEAT_SECONDS = 0.5
_LONGEST_SILENCE_SECONDS = 1.0


def admit_waiting(leader: LeaderChannel, request: AdmitRequest) -> AdmitResponse:
    """Waits are not stored, so after a handover it asks again for the time that is left."""
    began, seconds, spent = monotonic(), request.wait_seconds, 0.0
    while True:
        request.wait_seconds = max(seconds - spent, 0)
        try:
            reply = AdmitResponse.FromString(run_blocking(_held(leader.channel, request)))
        except NoAnswer as error:
            if not request.wait_seconds:
                raise
            leader.find_successor(error)
            spent = monotonic() - began
        else:
            reply.waited_seconds += spent
            return reply


async def _held(channel: Channel, request: AdmitRequest) -> bytes:
    """Health checks tell a long wait from a hung daemon."""
    stream = channel.start(SERVICE + "Admit")
    channel.write(stream, request.SerializeToString(), last=True)
    while True:
        with suppress(Silent):
            return await channel.read(stream, Timeout(wait_in_thread, _HEARTBEAT_SECONDS))
        await channel.call(_HEALTH_CHECK, b"", Timeout(wait_in_thread, _LONGEST_SILENCE_SECONDS))
