"""Runs a workload on the logging file system, and keeps what happened."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from cli import CommandFailed, Reseal
from disk import Disk
from events import Event, EventLog, PhaseStarted, Sync
from image import Image, read_image
from mount import mounted
from user import User
from workloads import STORE, Workload


@dataclass(frozen=True)
class Recording:
    workload: Workload
    initial_disk: Disk
    events: list[Event]
    #: The errors that the user saw, and overcame by trying again.
    errors: list[CommandFailed]
    #: The backing folder, once the workload had ended.
    final_files: Image

    def syncs_in(self, phase: str) -> list[Sync]:
        syncs = []
        current_phase = None
        for event in self.events:
            if isinstance(event, PhaseStarted):
                current_phase = event.name
            elif isinstance(event, Sync) and current_phase == phase:
                syncs.append(event)
        return syncs


def record(
    reseal: Reseal,
    workload: Workload,
    *,
    failing_sync: int | None = None,
    ignore_syncs: bool = False,
    kill_after_error: bool = False,
) -> Recording:
    with tempfile.TemporaryDirectory(prefix="reseal-recording-") as scratch:
        backing, mount_point = Path(scratch, "backing"), Path(scratch, "mount")
        backing.mkdir()
        mount_point.mkdir()
        if workload.initial_store is not None:
            shutil.copytree(workload.initial_store, backing / STORE)
        initial_disk = Disk.holding(backing)

        log = EventLog(Path(scratch, "events"))
        user = User(reseal, mount_point / STORE, log, kills_after_error=kill_after_error)
        with mounted(backing, mount_point, log, failing_sync=failing_sync, ignore_syncs=ignore_syncs):
            try:
                for name, phase in workload.phases.items():
                    user.begin_phase(name)
                    phase(user)
            finally:
                user.drive.close()
        return Recording(workload, initial_disk, log.read(), user.errors, read_image(backing))
