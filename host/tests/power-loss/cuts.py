"""Replays a recording, and stops at each moment at which the power is cut."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass

from disk import Disk
from events import Acknowledgement, DiskEvent, PhaseStarted, Sync, SyncOutcome
from promises import Promises
from recording import Recording


@dataclass(frozen=True)
class Cut:
    phase: str
    #: When the power is cut, in words.
    moment: str
    #: The replay goes on to change this disk, so use it before asking for the next cut.
    disk: Disk
    promises: Promises
    #: The sync that is under way. There is none at an acknowledgement, or at the end.
    sync: Sync | None
    follows_failed_sync: bool
    is_at_end: bool


def cuts_of(recording: Recording) -> Iterator[Cut]:
    """Cuts just before each sync completes, just after each acknowledgement, and at the end.

    Between two syncs, unsynced changes only pile up. So whatever an earlier cut could leave, the later one can too.
    """
    disk = copy.deepcopy(recording.initial_disk)
    promises = Promises(tuple(recording.workload.initial_roots.items()))
    phase = ""
    has_sync_failed = False

    def cut(moment: str, sync: Sync | None = None, *, is_at_end: bool = False) -> Cut:
        return Cut(phase, moment, disk, promises, sync, has_sync_failed, is_at_end)

    for event in recording.events:
        if isinstance(event, Sync):
            yield cut(f"during sync {event.number}, of {event.path}", event)
            has_sync_failed |= event.outcome is SyncOutcome.FAILED
        if isinstance(event, DiskEvent):
            disk.apply(event)
        elif isinstance(event, PhaseStarted):
            phase = event.name
        else:
            promises = promises.after(event)
            if isinstance(event, Acknowledgement):
                yield cut(f"after {event}")
    yield cut("at the end", is_at_end=True)
