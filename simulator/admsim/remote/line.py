"""One long Decide stream, since the ends of waits come on the stream that began them."""

from admctl.cli.connection import LeaderChannel
from admctl.client.channel import NoAnswer, Silent, Stream
from admctl.client.leader import SERVICE
from admctl.client.sockets import Timeout, run_blocking, wait_in_thread
from admctl.v1.admission_pb2 import DecideRequest, DecideResponse

# On the events clock, a reply may wait for the learner's kernels to compile.
_DECIDE_SECONDS = 120
_RECONNECTIONS_PER_BATCH = 2


class Line:
    def __init__(self, leader: LeaderChannel) -> None:
        """It needs the channel to itself."""
        self._leader = leader
        self.breaks = 0  # each loses every wait
        self._stream: Stream | None = None

    def decide(self, request: DecideRequest) -> DecideResponse:
        """A batch that a handover cuts off is sent again, to the new leader."""
        last_break = self.breaks + _RECONNECTIONS_PER_BATCH
        while True:
            try:
                return DecideResponse.FromString(self._exchange(request.SerializeToString()))
            except NoAnswer as error:
                if isinstance(error, Silent) or self.breaks == last_break:
                    raise
                self._leader.find_successor(error)
            self._stream, self.breaks = None, self.breaks + 1

    def _exchange(self, request: bytes) -> bytes:
        channel = self._leader.channel
        self._stream = self._stream or channel.start(SERVICE + "Decide")
        channel.write(self._stream, request)
        timeout = Timeout(wait_in_thread, _DECIDE_SECONDS)
        return run_blocking(channel.read(self._stream, timeout))
