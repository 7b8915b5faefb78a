"""The learner's process. For each job it maps a pool's log, takes one step and answers.
A job may instead ask how the pool's limits compare with its baseline.

Messages are MessagePack behind their length, on a socket that also carries the log's descriptor.
"""

import functools
import mmap
import os
import socket
import struct
import time

import msgspec
from numba.core.event import install_timer

from admctl.config import PoolConfig
from admctl.engine.log import DecisionLog
from admctl.learning.baseline import Comparison, compare
from admctl.learning.evidence import Evidence
from admctl.learning.history import History, Moment
from admctl.learning.learners import learner_named
from admctl.learning.step import Step

LENGTH = struct.Struct("<Q")


class Job(msgspec.Struct):
    config: bytes
    moment: Moment
    previous: Step | None  # None asks for a comparison
    first_entry: int = 0  # of the log, for a comparison


class Answer(msgspec.Struct):
    step: Step | None = None
    comparison: Comparison | None = None
    failure: str = ""
    cpu_seconds: float = 0.0  # apart from compiling, which happens once


def checked_step(config: PoolConfig, history: History, previous: Step) -> Step:
    """A step of the configured learner, which raises rather than hand back nonsense."""
    step = learner_named(config.learner)(config, history, previous)
    step.policy.clamped(config)
    return step


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"[:500]


@functools.lru_cache(maxsize=64)
def _config(encoded: bytes) -> PoolConfig:
    return msgspec.msgpack.decode(encoded, type=PoolConfig)


def _answer(job: Job, log_descriptor: int) -> bytes:
    try:
        config = _config(job.config)
        log = DecisionLog(mmap.mmap(log_descriptor, 0, access=mmap.ACCESS_READ))
        if job.previous is None:
            comparison = compare(config, History(log, job.moment), job.first_entry)
            return msgspec.msgpack.encode(Answer(comparison=comparison))
        learner_named(config.learner)  # importing it is no part of the step's cost
        started, compiling_seconds = time.process_time(), list[float]()
        with install_timer("numba:compiler_lock", compiling_seconds.append):
            step = checked_step(config, Evidence(config, log, job.moment), job.previous)
        cpu_seconds = max(time.process_time() - started - sum(compiling_seconds), 0.0)
        return msgspec.msgpack.encode(Answer(step, cpu_seconds=cpu_seconds))
    except Exception as error:
        return msgspec.msgpack.encode(Answer(failure=describe(error)))


def serve(link: socket.socket) -> None:
    while True:
        header, descriptors, *_ = socket.recv_fds(link, LENGTH.size, 1)
        if not header:
            return
        encoded = link.recv(LENGTH.unpack(header)[0], socket.MSG_WAITALL)
        answer = _answer(msgspec.msgpack.decode(encoded, type=Job), descriptors[0])
        os.close(descriptors[0])
        link.sendall(LENGTH.pack(len(answer)) + answer)
