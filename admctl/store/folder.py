"""The state folder: private to its owner, and used by one daemon at a time."""

import errno
import fcntl
import os
import stat
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import platformdirs

from admctl.core.errors import AdmctlError

PREFIX = "pool-"  # of every file that the store makes

_OWNER_ONLY = 0o700


class StateError(AdmctlError):
    """The stored state cannot be used, and was left as it is."""


def default_folder() -> Path:
    return platformdirs.user_state_path("admctl")


class StateFolder:
    def __init__(self, path: Path, may_be_in_use: bool = False) -> None:
        """If another daemon has it locked, nothing may be written until `claim` succeeds."""
        self.path = path.absolute()
        self._lock: int | None = None
        self._background = ThreadPoolExecutor(1, "admctl-store")
        try:
            self.claim()
        except BlockingIOError:
            if not may_be_in_use:
                raise StateError(
                    f"Another admctl is using the state folder {path}: stop it, choose another "
                    "folder with --state-dir, or wait for it with --standby."
                ) from None
        except OSError as error:
            # With no room even for the folder, decisions go ahead and the journals try again.
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise StateError(
                    f"Cannot keep state in {path}: {error.strerror}. Choose another folder with "
                    "--state-dir."
                ) from None

    def claim(self) -> None:
        """Make sure that the folder exists and is locked. The lock ends with the process."""
        with suppress(FileExistsError):
            self.path.mkdir(_OWNER_ONLY, parents=True)
        if self._lock is not None and os.path.samestat(os.fstat(self._lock), self.path.stat()):
            return
        self.unlock()
        self._lock = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._make_private()
            if not os.access(self.path, os.W_OK | os.X_OK):
                raise PermissionError(errno.EACCES, "it is not writable")
        except OSError:
            self.unlock()
            raise

    def in_background(self, job: Callable[[], None]) -> Future[None]:
        """Run a job that waits for the disk, after all earlier ones."""
        return self._background.submit(job)

    def settle(self) -> None:
        self.in_background(lambda: None).result()

    def sync(self) -> None:
        """fsync the directory, so that its list of files is durable."""
        descriptor = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def close(self) -> None:
        """Wait until all that was written is on the disk, and unlock."""
        self._background.shutdown()
        self.unlock()

    def _make_private(self) -> None:
        """A folder that others use too keeps its mode. The files are private in any case."""
        shared = self.path.stat().st_mode & stat.S_ISVTX
        if not shared and all(each.name.startswith(PREFIX) for each in self.path.iterdir()):
            with suppress(OSError):
                self.path.chmod(_OWNER_ONLY)

    def unlock(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None
