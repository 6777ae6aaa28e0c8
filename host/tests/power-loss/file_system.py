"""A FUSE file system that passes operations to a backing folder, logs them, and can fail or ignore syncs.

`mount.py` runs this as a program. It prints one line once it is mounted, and unmounts when its stdin closes.

It implements no locks, so the kernel keeps `flock` and `fcntl` locks itself. The kernel's write-back cache is off, so
each `write` arrives here before it returns. Writes through `mmap` arrive later, but SQLite maps only its WAL index,
which it rebuilds after a crash.
"""

import argparse
import errno
import os
import subprocess
import sys
import threading
from pathlib import Path, PurePosixPath
from typing import Any

import mfusepy  # type: ignore[import-untyped]

from events import Create, EventLog, Remove, Rename, Resize, Sync, SyncOutcome, Write

STAT_FIELDS = ("st_mode", "st_ino", "st_nlink", "st_uid", "st_gid", "st_size", "st_blocks")
STATVFS_FIELDS = ("f_bsize", "f_frsize", "f_blocks", "f_bfree", "f_bavail", "f_namemax")


def inode_of(descriptor: int) -> int:
    return os.fstat(descriptor).st_ino


class LoggingFileSystem:
    """mfusepy calls these methods by name. An operation that has no method fails, so none can escape the log."""

    use_ns = True

    def __init__(self, backing: Path, log: EventLog, failing_sync: int | None, ignores_syncs: bool) -> None:
        self.backing = backing
        self.log = log
        self.failing_sync = failing_sync
        self.ignores_syncs = ignores_syncs
        self.sync_count = 0

    def backing_path(self, path: str) -> Path:
        return self.backing / path.lstrip("/")

    def init_with_config(self, _connection: object, config: mfusepy.fuse_config) -> None:
        # Otherwise libfuse turns the removal of an open file into a rename, which the program never asked for.
        config.hard_remove = True
        print("mounted", flush=True)

    # Operations that change nothing.

    def getattr(self, path: str, descriptor: int | None = None) -> dict[str, Any]:
        status = os.fstat(descriptor) if descriptor else self.backing_path(path).lstat()
        return {field: getattr(status, field) for field in STAT_FIELDS}

    def statfs(self, _path: str) -> dict[str, int]:
        status = os.statvfs(self.backing)
        return {field: getattr(status, field) for field in STATVFS_FIELDS}

    def readdir(self, path: str, _descriptor: int) -> list[str]:
        return [".", "..", *os.listdir(self.backing_path(path))]

    def read(self, _path: str | None, size: int, offset: int, descriptor: int) -> bytes:
        return os.pread(descriptor, size, offset)

    def release(self, _path: str | None, descriptor: int) -> None:
        os.close(descriptor)

    # Operations on names.

    def create(self, path: str, mode: int, _flags: int) -> int:
        descriptor = os.open(self.backing_path(path), os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)
        self.log.append(Create(PurePosixPath(path), inode_of(descriptor), is_folder=False))
        return descriptor

    def mkdir(self, path: str, mode: int) -> None:
        folder = self.backing_path(path)
        folder.mkdir(mode)
        self.log.append(Create(PurePosixPath(path), folder.stat().st_ino, is_folder=True))

    def unlink(self, path: str) -> None:
        self.backing_path(path).unlink()
        self.log.append(Remove(PurePosixPath(path)))

    def rmdir(self, path: str) -> None:
        self.backing_path(path).rmdir()
        self.log.append(Remove(PurePosixPath(path)))

    def rename(self, old: str, new: str) -> None:
        self.backing_path(old).rename(self.backing_path(new))
        self.log.append(Rename(PurePosixPath(old), PurePosixPath(new)))

    # Operations on contents.

    def open(self, path: str, flags: int) -> int:
        if flags & os.O_TRUNC:
            self.truncate(path, 0)
        return os.open(self.backing_path(path), os.O_RDWR)

    def write(self, _path: str | None, data: bytes, offset: int, descriptor: int) -> int:
        written = os.pwrite(descriptor, data, offset)
        self.log.append(Write(inode_of(descriptor), offset, data[:written]))
        return written

    def truncate(self, path: str, size: int, descriptor: int | None = None) -> None:
        file = descriptor or self.backing_path(path)
        os.truncate(file, size)
        self.log.append(Resize(os.stat(file).st_ino, size))

    def fallocate(self, path: str, mode: int, offset: int, size: int, descriptor: int) -> None:
        if mode != 0:
            raise OSError(errno.EOPNOTSUPP, "only plain allocation is modelled")
        if offset + size > os.fstat(descriptor).st_size:
            self.truncate(path, offset + size, descriptor)

    # Syncs. The backing folder is never really synced, because the disk model decides what is durable.

    def fsync(self, path: str, _data_only: int, descriptor: int) -> None:
        self.sync(path, inode_of(descriptor))

    def fsyncdir(self, path: str, _data_only: int, _descriptor: int) -> None:
        self.sync(path, self.backing_path(path).stat().st_ino)

    def sync(self, path: str, inode: int) -> None:
        self.sync_count += 1
        if self.sync_count == self.failing_sync:
            self.log.append(Sync(inode, path, self.sync_count, SyncOutcome.FAILED))
            raise OSError(errno.EIO, "this sync was chosen to fail")
        outcome = SyncOutcome.IGNORED if self.ignores_syncs else SyncOutcome.DONE
        self.log.append(Sync(inode, path, self.sync_count, outcome))


def unmount_when_stdin_closes(mount_point: str) -> None:
    """The pipe also closes if the test is killed, so no mount is left behind."""
    sys.stdin.read()
    subprocess.run(["fusermount3", "-u", "-z", mount_point], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backing", type=Path)
    parser.add_argument("mount_point")
    parser.add_argument("log", type=Path)
    parser.add_argument("--fail-sync", type=int, metavar="NUMBER")
    parser.add_argument("--ignore-syncs", action="store_true")
    options = parser.parse_args()

    file_system = LoggingFileSystem(options.backing, EventLog(options.log), options.fail_sync, options.ignore_syncs)
    threading.Thread(target=unmount_when_stdin_closes, args=[options.mount_point], daemon=True).start()
    # With one thread, the log's order is the order in which the operations took effect.
    mfusepy.FUSE(file_system, options.mount_point, foreground=True, nothreads=True)


if __name__ == "__main__":
    main()
