"""Opens an image with the real binary, and lists the promises that it breaks."""

import enum
import sqlite3
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import zstandard

from cli import CommandFailed, Drive, Json, Reseal
from events import Erasure
from image import Image, digest_of, read_image, write_image
from promises import Promises
from text_search import DATABASE_FILE, packs_holding, query, traces_in_files
from user import SPEC, WRITE_TOOL
from workloads import RELEASE_1_STORE, STORE


class Kind(enum.Enum):
    DAMAGED_STORE = "the store is damaged"
    LOST_STEP = "an acknowledged step is lost"
    REPEATABLE_WRITE = "a released write is not unknown"
    RETURNED_RUN = "a removed run is back"
    ERASED_TEXT = "erased text remains"
    FORGOTTEN_ERASURE = "an interrupted erasure is not reported"


@dataclass(frozen=True)
class Violation:
    kind: Kind
    detail: str


class Checker:
    """Checks images, and remembers the results.

    Most images differ only in what SQLite's recovery discards. So every image is searched and opened, but the other
    checks run once for each distinct database that recovery leaves.
    """

    def __init__(self, reseal: Reseal) -> None:
        self.reseal = reseal
        self.soundness: dict[bytes, list[Violation]] = {}
        self.promises_kept: dict[tuple[bytes, Promises], list[Violation]] = {}

    def check(self, image: Image, promises: Promises) -> list[Violation]:
        violations = [
            Violation(Kind.ERASED_TEXT, f"{erasure.text!r} is {trace}, before the store is opened")
            for erasure in promises.erasures
            for trace in traces_in_files(image, erasure)
        ]
        with tempfile.TemporaryDirectory(prefix="reseal-image-") as scratch:
            try:
                violations += self.open_and_check(image, promises, Path(scratch))
            except (CommandFailed, sqlite3.DatabaseError, zstandard.ZstdError) as error:
                violations.append(Violation(Kind.DAMAGED_STORE, str(error)))
        return violations

    def open_and_check(self, image: Image, promises: Promises, scratch: Path) -> Iterator[Violation]:
        def copy_of(files: Image, name: str) -> Path:
            write_image(files, scratch / name)
            return scratch / name / STORE

        statuses = {status["run"]: status for status in self.reseal.run(copy_of(image, "opened"), "runs")}
        recovered = read_image(scratch / "opened")
        # The other files, which are the locks and the reserve of free space, hold no data.
        digest = digest_of({path: data for path, data in recovered.items() if path.name.startswith(DATABASE_FILE)})

        # Both groups of checks end by changing the store, so each has a copy of its own.
        if (digest, promises) not in self.promises_kept:
            store = copy_of(recovered, "promises")
            self.promises_kept[digest, promises] = list(self.check_promises(store, statuses, promises))
        yield from self.promises_kept[digest, promises]
        if digest not in self.soundness:
            self.soundness[digest] = list(self.check_soundness(copy_of(recovered, "soundness"), statuses))
        yield from self.soundness[digest]

    def check_soundness(self, store: Path, statuses: dict[str, Json]) -> Iterator[Violation]:
        """Checks what must hold of any store, including for the steps that were never acknowledged."""
        if (store / DATABASE_FILE).exists() and (report := query(store, "PRAGMA integrity_check")) != [("ok",)]:
            yield Violation(Kind.DAMAGED_STORE, f"SQLite's integrity check reports {report[:3]}")

        for run, status in statuses.items():
            # This raises unless every block is intact, every step replays, and the journal fits the chain.
            verdict = self.reseal.run(store, "verify", run, "--root", status["root"])
            if verdict["journal"] is None and status["root"] not in RELEASE_1_STORE.initial_roots.values():
                yield Violation(Kind.DAMAGED_STORE, f"{run} has lost its journal")
            for call in status["calls"]:
                if call["name"] == WRITE_TOOL and (call["state"] != "unknown" or call.get("unclaimed")):
                    yield Violation(Kind.REPEATABLE_WRITE, f"{run} has the call {call}")

        drive = Drive(self.reseal, store)
        try:
            drive.send({"op": "start", "run": "after-the-cut", "spec": SPEC})
            drive.send({"op": "input", "run": "after-the-cut", "text": "Is the power back?"})
        finally:
            drive.close()

    def check_promises(self, store: Path, statuses: dict[str, Json], promises: Promises) -> Iterator[Violation]:
        yield from self.check_steps(store, statuses, promises)
        for run in promises.removed_runs:
            if run in statuses:
                yield Violation(Kind.RETURNED_RUN, run)
        for erasure in promises.erasures:
            yield from check_erased(store, erasure, "once the store has been opened")
        # A missing run has been reported as a lost step.
        if promises.unfinished_erasure is not None and promises.unfinished_erasure.run in statuses:
            yield from self.finish_erasure(store, promises.unfinished_erasure)

    def check_steps(self, store: Path, statuses: dict[str, Json], promises: Promises) -> Iterator[Violation]:
        owed_roots = {run: [root] for run, root in promises.initial_roots}
        for step in promises.steps:
            owed_roots.setdefault(step.run, []).append(step.root)
            status = statuses.get(step.run)
            if step.released_write and status and status["root"] == step.root and status["state"] != "unknown":
                yield Violation(Kind.REPEATABLE_WRITE, f"{step.run} is in the state {status['state']}")

        for run, roots in owed_roots.items():
            if run not in statuses:
                if not promises.may_lack(run):
                    yield Violation(Kind.LOST_STEP, f"the whole of {run} is missing")
            # A root is a hash of all the steps before it, so a head that verifies proves that they are there.
            elif statuses[run]["root"] != roots[-1]:
                stored_roots = {step["root"] for step in self.reseal.run(store, "log", run)}
                if lost := [root for root in roots if root not in stored_roots]:
                    yield Violation(Kind.LOST_STEP, f"{run} is at step {statuses[run]['step']}, and lacks {lost[0]}")

    def finish_erasure(self, store: Path, erasure: Erasure) -> Iterator[Violation]:
        command = ("erase", erasure.run, "--matching", erasure.text)
        plan = self.reseal.run(store, *command)
        if not plan["matches"] and not plan["pending"]:
            for violation in check_erased(store, erasure, "although `erase` finds nothing left to do"):
                yield Violation(Kind.FORGOTTEN_ERASURE, violation.detail)
        self.reseal.run(store, *command, "--yes")
        yield from check_erased(store, erasure, "after the interrupted erasure was repeated")


def check_erased(store: Path, erasure: Erasure, when: str) -> Iterator[Violation]:
    traces = traces_in_files(read_image(store), erasure)
    if packs_holding(store, erasure.text):
        traces.append("in a pack")
    for trace in traces:
        yield Violation(Kind.ERASED_TEXT, f"{erasure.text!r} is {trace}, {when}")
