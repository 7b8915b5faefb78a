"""A pool's files: numbered segments, of which the last is appended to."""

import os
import re
from contextlib import suppress
from pathlib import Path

from xxhash import xxh32_hexdigest

from admctl.store.folder import PREFIX, StateFolder

_OWNER_ONLY = 0o600
_DAMAGED_KEPT = 2
_LEAST_SIZE = "user.admctl.least_size"  # an extended attribute


def is_in_place(path: Path, descriptor: int, size: int) -> bool:
    """False once someone has deleted or replaced the open file, or cut it below `size`."""
    try:
        found = path.stat()
    except OSError:
        return False
    return os.path.samestat(found, os.fstat(descriptor)) and found.st_size >= size


def least_size(descriptor: int) -> int:
    """A size that the file is known to have reached. It tells truncation from a torn write."""
    try:
        return int(os.getxattr(descriptor, _LEAST_SIZE))
    except (AttributeError, OSError, ValueError):
        return 0


class Segment:
    def __init__(self, path: Path, number: int, flags: int = 0) -> None:
        self.path, self.number = path, number
        self.descriptor = os.open(path, os.O_WRONLY | os.O_NOFOLLOW | flags, _OWNER_ONLY)
        self.size = os.fstat(self.descriptor).st_size
        self._before_last_write = 0

    def append(self, data: bytes | memoryview) -> None:
        """Write all of it or none. It does not sync."""
        try:
            written = os.pwrite(self.descriptor, data, self.size)
            while written < len(data):
                written += os.pwrite(self.descriptor, data[written:], self.size + written)
        except OSError:
            with suppress(OSError):
                os.ftruncate(self.descriptor, self.size)
            raise
        self._before_last_write, self.size = self.size, self.size + written

    def cut_to(self, size: int) -> None:
        if size < self.size:
            os.ftruncate(self.descriptor, size)
            self.size = size

    def is_in_place(self) -> bool:
        return is_in_place(self.path, self.descriptor, self.size)

    def sync(self) -> None:
        size = self._before_last_write
        os.fsync(self.descriptor)
        if size:
            with suppress(AttributeError, OSError):  # not every file system has such attributes
                os.setxattr(self.descriptor, _LEAST_SIZE, b"%d" % size)

    def close(self) -> None:
        with suppress(OSError):
            self.sync()
        os.close(self.descriptor)


class Segments:
    def __init__(self, folder: StateFolder, pool_name: str) -> None:
        self.folder = folder
        # A name may hold any text, and a file system may ignore case.
        readable = re.sub(r"[^\w-]", "_", pool_name[:40], flags=re.ASCII)
        self._stem = f"{PREFIX}{readable}-{xxh32_hexdigest(pool_name.encode())}"
        self._behind = folder.path / f"{self._stem}.behind"

    def numbers(self) -> list[int]:
        names = (path.name.removeprefix(self._stem) for path in self._files("journal"))
        found = (re.fullmatch(r"\.([0-9]{9})\.journal", name) for name in names)
        return sorted(int(each[1]) for each in found if each)

    def path(self, number: int) -> Path:
        return self.folder.path / f"{self._stem}.{number:09}.journal"

    def reopen(self, number: int) -> Segment:
        return Segment(self.path(number), number)

    def create(self, number: int, opening: bytes) -> Segment:
        """A segment never exists without its opening bytes, so one that lacks them is damaged."""
        draft = self.folder.path / f"{self._stem}.new"
        draft.unlink(missing_ok=True)
        segment = Segment(draft, number, os.O_CREAT | os.O_EXCL)
        try:
            segment.append(opening)
            segment.path = draft.rename(self.path(number))
        except OSError:
            os.close(segment.descriptor)
            raise
        return segment

    def retire_before(self, segment: Segment) -> None:
        """Delete older segments once this one, which holds all the state, is on the disk."""
        older = [number for number in self.numbers() if number < segment.number]
        try:
            segment.sync()
            self.folder.sync()
        except OSError:
            del older[:1]  # the last that is known to be on the disk
            raise
        finally:
            for number in older:
                with suppress(OSError):
                    self.path(number).unlink()

    def delete_all(self) -> None:
        for number in self.numbers():
            self.path(number).unlink()
        self.mark_behind(False)

    def set_aside(self, number: int) -> Path | None:
        """Keep a hard link to a damaged segment, for inspection. Only the latest few are kept."""
        path = self.path(number)
        try:
            aside = path.with_suffix(f".{path.stat().st_mtime_ns}.damaged")
            for stale in sorted(set(self._files("damaged")) - {aside})[: 1 - _DAMAGED_KEPT]:
                stale.unlink()
            with suppress(FileExistsError):
                aside.hardlink_to(path)
        except OSError:
            return None
        return aside

    def was_behind(self) -> bool:
        return self._behind.exists()

    def mark_behind(self, behind: bool) -> None:
        """Tell the next start that writes were lost. An empty file usually fits on a full disk."""
        with suppress(OSError):
            if behind:
                self._behind.touch(_OWNER_ONLY)
            else:
                self._behind.unlink()

    def disk_bytes(self) -> int:
        total = 0
        for path in self._files("journal"):
            with suppress(OSError):
                total += path.stat().st_size
        return total

    def _files(self, kind: str) -> list[Path]:
        return list(self.folder.path.glob(f"{self._stem}.*.{kind}"))
