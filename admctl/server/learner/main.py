"""Starts the learner's process, given the daemon's process id and a socket as standard input."""

import contextlib
import ctypes
import os
import signal
import socket
import sys

# Beside a daemon that fills the core, this leaves the learner a tenth of it.
_NICENESS = 10
_PR_SET_PDEATHSIG = 1


def main(daemon_pid: int) -> None:
    if sys.platform == "linux":
        # The socket's closing ends an idle learner. This ends one that is busy or stuck.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != daemon_pid:
        return  # the daemon died before that, perhaps with a job already sent
    from admctl.server.learner.child import serve

    os.nice(_NICENESS)
    with contextlib.suppress(ConnectionError):
        serve(socket.socket(fileno=sys.stdin.fileno()))


if __name__ == "__main__":
    main(int(sys.argv[1]))
