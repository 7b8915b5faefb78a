"""Reads many small datagrams in one system call. Python has no `recvmmsg`, so this calls libc's."""

import ctypes
import errno
import mmap
import os
import socket

import numpy as np

_DATAGRAM_BYTES = 2048

# struct mmsghdr, from sys/socket.h. Its data is a struct iovec: an address and a length.
_MESSAGE = [("name", "P"), ("name_bytes", "I"), ("data", "P"), ("data_count", "N")]
_MESSAGE += [("control", "P"), ("control_bytes", "N"), ("flags", "i")]
_RECEIVED = np.dtype([("message", np.dtype(_MESSAGE, align=True)), ("bytes", "I")], align=True)

_libc = ctypes.CDLL(None, use_errno=True)


class DatagramReader:
    def __init__(self, most: int) -> None:
        self._buffer = mmap.mmap(-1, most * _DATAGRAM_BYTES)
        rows = np.frombuffer(self._buffer, np.uint8).reshape(most, _DATAGRAM_BYTES)
        self._vectors = np.array([(row.ctypes.data, row.size) for row in rows], np.uintp)
        self._received = np.zeros(most, _RECEIVED)
        self._received["message"]["data"] = [row.ctypes.data for row in self._vectors]
        self._received["message"]["data_count"] = 1
        self._lengths = self._received["bytes"]
        self._arguments = (
            ctypes.c_void_p(self._received.ctypes.data),
            most,
            socket.MSG_DONTWAIT,
            None,
        )

    def read(self, sock: socket.socket) -> list[bytes]:
        """The datagrams that are waiting, or as many as fit."""
        count = _libc.recvmmsg(sock.fileno(), *self._arguments)
        if count < 0 and (code := ctypes.get_errno()) != errno.EAGAIN:
            raise OSError(code, os.strerror(code))
        buffer, starts = self._buffer, range(0, count * _DATAGRAM_BYTES, _DATAGRAM_BYTES)
        lengths = self._lengths[: len(starts)].tolist()
        return [buffer[at : at + length] for at, length in zip(starts, lengths, strict=True)]
