"""The event log: what the file system was asked to do and what the user was told, in one order.

The file system and the workload are separate processes. Both append to the same file.
"""

import enum
import os
import pickle
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath


@dataclass(frozen=True)
class Create:
    """A file or a folder was made. Later events name it by its inode number, since it may lose its name while open."""

    path: PurePosixPath
    inode: int
    is_folder: bool


@dataclass(frozen=True)
class Remove:
    path: PurePosixPath


@dataclass(frozen=True)
class Rename:
    old: PurePosixPath
    new: PurePosixPath


@dataclass(frozen=True)
class Write:
    inode: int
    offset: int
    data: bytes


@dataclass(frozen=True)
class Resize:
    """A file was truncated, or extended with zeros."""

    inode: int
    size: int


class SyncOutcome(enum.Enum):
    DONE = enum.auto()
    FAILED = enum.auto()
    #: The caller was told that it succeeded, but nothing became durable.
    IGNORED = enum.auto()


@dataclass(frozen=True)
class Sync:
    """An `fsync` or `fdatasync` of a file or a folder. A workload's syncs are numbered from 1."""

    inode: int
    path: str
    number: int
    outcome: SyncOutcome


@dataclass(frozen=True)
class PhaseStarted:
    name: str


@dataclass(frozen=True)
class StepAcknowledged:
    run: str
    step: int
    root: str
    #: Whether this step released a write, which the user's program may then have started.
    released_write: bool = False


@dataclass(frozen=True)
class RemovalStarted:
    run: str


@dataclass(frozen=True)
class RemovalAcknowledged:
    run: str


@dataclass(frozen=True)
class Erasure:
    run: str
    text: str
    #: Samples of the compressed bytes that held the text before it was erased. See `text_search.py`.
    pack_fragments: tuple[bytes, ...] = field(repr=False)


@dataclass(frozen=True)
class ErasureStarted:
    erasure: Erasure


@dataclass(frozen=True)
class ErasureAcknowledged:
    erasure: Erasure


@dataclass(frozen=True)
class CommandSucceeded:
    """A command that promises nothing new, such as `gc`, exited with status 0."""

    command: str


DiskEvent = Create | Remove | Rename | Write | Resize | Sync
Acknowledgement = StepAcknowledged | RemovalAcknowledged | ErasureAcknowledged | CommandSucceeded
UserEvent = Acknowledgement | PhaseStarted | RemovalStarted | ErasureStarted
Event = DiskEvent | UserEvent


class EventLog:
    def __init__(self, path: Path) -> None:
        self.path = path

    def append(self, event: Event) -> None:
        record = pickle.dumps(event)
        # One write in append mode cannot be interleaved with the other process's.
        descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            if os.write(descriptor, record) != len(record):
                raise OSError(f"{self.path} has no room for an event")
        finally:
            os.close(descriptor)

    def read(self) -> list[Event]:
        events = []
        with self.path.open("rb") as file:
            while file.peek(1):
                events.append(pickle.load(file))
        return events
