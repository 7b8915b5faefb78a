"""The daemon's end of the learner's process, which starts when first needed."""

import asyncio
import os
import socket
import subprocess
import sys

import msgspec

from admctl.learning.baseline import Comparison
from admctl.learning.step import Step
from admctl.pool.pool import Pool
from admctl.server.learner.child import LENGTH, Answer, Job
from admctl.server.learner.shared_log import SharedBuffer

_REST_PER_CPU_SECOND = 12  # keeps the learner, overheads included, within a tenth of a core
_LEAST_REST_SECONDS = 0.005
_COMMAND = (sys.executable, "-P", "-m", "admctl.server.learner.main")


class LearnerFailed(Exception):
    """The step was lost. The next one gets a fresh process if this one needs replacing."""


class LearnerProcess:
    def __init__(self, patience_seconds: float = 120.0) -> None:
        """The timeout for an answer must cover a first compile, and doubles on expiry."""
        self.cpu_seconds = 0.0
        self.pid: int | None = None
        self._patience_seconds = patience_seconds
        self._child: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._lock = asyncio.Lock()
        self._rest_seconds = 0.0

    async def learn(self, pool: Pool) -> None:
        """Wait for a turn and take a step, unless the pool is reloaded, set or frozen meanwhile."""
        async with self._lock:
            await asyncio.sleep(self._rest_seconds)
            if not pool.step_is_due:
                return
            config, previous, arrivals = pool.config, pool.step, pool.engine.arrivals
            answer = await self._ask(pool, previous)
            self.cpu_seconds += answer.cpu_seconds
            self._rest_seconds = _LEAST_REST_SECONDS + _REST_PER_CPU_SECOND * answer.cpu_seconds
        if not answer.step:
            # Its memory may be the cause, and would then fail every later step.
            pool.step = msgspec.structs.replace(pool.step, memory=None)
            raise LearnerFailed(answer.failure)
        if not pool.frozen and pool.config is config and pool.step is previous:
            pool.take(answer.step, pool.engine.arrivals - arrivals)

    async def compare(self, pool: Pool, first_entry: int) -> Comparison | None:
        async with self._lock:
            answer = await self._ask(pool, None, first_entry)
        if answer.failure:
            raise LearnerFailed(answer.failure)
        return answer.comparison

    def stop(self) -> None:
        if self._child:
            (process, link), self._child, self.pid = self._child, None, None
            process.kill()
            link.close()
            asyncio.get_running_loop().run_in_executor(None, process.wait)

    async def _ask(self, pool: Pool, previous: Step | None, first_entry: int = 0) -> Answer:
        log, answered = pool.engine.log.buffer, False
        if not isinstance(log, SharedBuffer):
            raise LearnerFailed("Its log could not be shared: raise the limit on file size")
        job = Job(msgspec.msgpack.encode(pool.config), pool.moment(), previous, first_entry)
        try:
            async with asyncio.timeout(self._patience_seconds):
                answer = await _exchange(self._link(), msgspec.msgpack.encode(job), log)
            answered = True
            return answer
        except TimeoutError:
            waited, self._patience_seconds = self._patience_seconds, 2 * self._patience_seconds
            raise LearnerFailed(f"It gave no answer in {waited:g} s") from None
        except (EOFError, ConnectionError):
            raise LearnerFailed("Its process died") from None
        except (OSError, msgspec.MsgspecError) as error:
            raise LearnerFailed(str(error)) from None
        finally:
            if not answered:
                self.stop()

    def _link(self) -> socket.socket:
        if not self._child:
            ours, theirs = socket.socketpair()
            command = [*_COMMAND, str(os.getpid())]
            with theirs:
                # In a group of its own, a terminal's Ctrl-C does not reach it.
                process = subprocess.Popen(command, stdin=theirs.fileno(), process_group=0)
            ours.setblocking(False)
            self._child, self.pid = (process, ours), process.pid
        return self._child[1]


async def _exchange(link: socket.socket, job: bytes, log: SharedBuffer) -> Answer:
    socket.send_fds(link, [LENGTH.pack(len(job))], [log.descriptor])
    await asyncio.get_running_loop().sock_sendall(link, job)
    (length,) = LENGTH.unpack(await _receive(link, LENGTH.size))
    return msgspec.msgpack.decode(await _receive(link, length), type=Answer)


async def _receive(link: socket.socket, length: int) -> bytes:
    received = b""
    while len(received) < length:
        part = await asyncio.get_running_loop().sock_recv(link, length - len(received))
        if not part:
            raise EOFError
        received += part
    return received
