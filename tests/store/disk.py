"""A disk that fails on request, under the real store. Its files are real."""

import errno
import os
from collections import deque
from concurrent.futures import Future
from contextlib import contextmanager
from unittest import mock

from admctl.store.folder import StateFolder


class Killed(BaseException):
    """The process ends here."""


class Disk:
    """Stands in for the `os` module where segments are written."""

    def __init__(self):
        self.room_bytes = None  # until it is full
        self.bytes_until_killed = None
        self.sync_fails = False
        self.boots = 0
        self._synced_bytes = {}  # by inode
        self._descriptors = set()

    def __getattr__(self, name):
        return getattr(os, name)

    @contextmanager
    def mounted(self):
        with (
            mock.patch("admctl.store.segments.os", self),
            mock.patch("admctl.store.metadata.boot", lambda: f"boot {self.boots}"),
        ):
            try:
                yield self
            finally:
                self.close_all()

    def open(self, path, flags, mode):
        descriptor = os.open(path, flags, mode)
        self._descriptors.add(descriptor)
        if flags & os.O_CREAT:
            self._synced_bytes[os.fstat(descriptor).st_ino] = 0
        return descriptor

    def close(self, descriptor):
        self._descriptors.remove(descriptor)
        os.close(descriptor)

    def close_all(self):
        for descriptor in list(self._descriptors):
            self.close(descriptor)

    def pwrite(self, descriptor, data, offset):
        if self.room_bytes is not None:
            if not self.room_bytes:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            data = data[: self.room_bytes]
            self.room_bytes -= len(data)
        if self.bytes_until_killed is not None:
            if self.bytes_until_killed <= len(data):
                os.pwrite(descriptor, data[: self.bytes_until_killed], offset)
                raise Killed
            self.bytes_until_killed -= len(data)
        return os.pwrite(descriptor, data, offset)

    def fsync(self, descriptor):
        if self.sync_fails:
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        status = os.fstat(descriptor)
        self._synced_bytes[status.st_ino] = status.st_size

    def unsynced(self, paths):
        """For each file with bytes that are only in memory, where those begin."""
        synced = {path: self._synced_bytes[path.stat().st_ino] for path in paths}
        return {path: size for path, size in synced.items() if size < path.stat().st_size}


class SteppedFolder(StateFolder):
    """Runs background jobs when told to, so that a seed decides the order of everything."""

    def __init__(self, path):
        super().__init__(path)
        self.jobs = deque()

    def in_background(self, job):
        self.jobs.append((job, future := Future()))
        return future

    def run_a_job(self):
        job, future = self.jobs.popleft()
        try:
            future.set_result(job())
        except OSError as error:
            future.set_exception(error)

    def settle(self):
        while self.jobs:
            self.run_a_job()

    def sync(self):
        """Names reach this disk at once."""
