"""Uses a store as a careful person would, and logs what they were told."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from cli import CommandFailed, Drive, Json, Reseal
from events import (
    CommandSucceeded,
    Erasure,
    ErasureAcknowledged,
    ErasureStarted,
    EventLog,
    PhaseStarted,
    RemovalAcknowledged,
    RemovalStarted,
    StepAcknowledged,
)
from text_search import pack_fragments

Answer = TypeVar("Answer")

#: The one tool of the runs that the user starts. It is a write, and needs no approval.
WRITE_TOOL = "transfer"
SPEC = {
    "prompt": "You keep a bakery's books.",
    "mode": "auto",
    "tools": [{"name": WRITE_TOOL, "effect": "write", "parameters": {"type": "object"}}],
}


class User:
    """After an error, the user tries once more. At most one sync fails in a workload, so that must succeed."""

    def __init__(self, reseal: Reseal, store: Path, log: EventLog, *, kills_after_error: bool) -> None:
        self.reseal = reseal
        self.store = store
        self.log = log
        self.drive = Drive(reseal, store)
        #: Whether the user answers a failed commit by killing `drive` and starting another, as a supervisor might.
        self.kills_after_error = kills_after_error
        #: The errors that were followed by a retry.
        self.errors: list[CommandFailed] = []

    def begin_phase(self, name: str) -> None:
        self.log.append(PhaseStarted(name))

    def start(self, run: str) -> None:
        self.commit({"op": "start", "run": run, "spec": SPEC}, new_step=0)

    def advance(self, run: str, op: str, **keys: object) -> None:
        step = self.status(run)["step"]
        self.commit({"op": op, "run": run, "step": step, **keys}, new_step=step + 1)

    def converse(self, run: str, text: str) -> None:
        self.advance(run, "input", text=text)
        self.advance(run, "reply", message={"content": "Noted."})

    def status(self, run: str) -> Json:
        return self.with_retry(lambda: self.drive.send({"op": "status", "run": run}))

    def commit(self, line: Json, new_step: int) -> None:
        try:
            status = self.drive.send(line)
        except CommandFailed as error:
            self.errors.append(error)
            if self.kills_after_error:
                self.drive.kill()
            status = self.repeat_unless_stored(line, new_step)
        released_write = any(call["name"] == WRITE_TOOL for call in status["calls"])
        self.log.append(StepAcknowledged(status["run"], status["step"], status["root"], released_write))

    def repeat_unless_stored(self, line: Json, new_step: int) -> Json:
        """A commit that reports an error may still have been stored. A status that shows it then acknowledges it."""
        try:
            status = self.drive.send({"op": "status", "run": line["run"]})
            if status["step"] == new_step:
                return status
        except CommandFailed as error:
            if error.kind != "not_found":
                raise
        return self.drive.send(line)

    def erase(self, run: str, text: str) -> None:
        erasure = Erasure(run, text, pack_fragments(self.store, text))
        self.log.append(ErasureStarted(erasure))
        self.with_retry(lambda: self.reseal.run(self.store, "erase", run, "--matching", text, "--yes"))
        self.log.append(ErasureAcknowledged(erasure))

    def remove(self, run: str) -> None:
        self.log.append(RemovalStarted(run))
        try:
            self.with_retry(lambda: self.reseal.run(self.store, "rm", run))
        except CommandFailed as error:
            # The retry says that the first attempt removed the run, and the user will rely on that.
            if error.kind != "not_found":
                raise
        self.log.append(RemovalAcknowledged(run))

    def run_command(self, command: str) -> None:
        self.with_retry(lambda: self.reseal.run(self.store, command))
        self.log.append(CommandSucceeded(command))

    def with_retry(self, attempt: Callable[[], Answer]) -> Answer:
        try:
            return attempt()
        except CommandFailed as error:
            self.errors.append(error)
            return attempt()
