"""The `reseal drive` processes: one for each store in use. Only the background thread uses a `Child`."""

import asyncio
import atexit
import contextlib
import itertools
import json
import os
import subprocess
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

from . import background
from .binary import find_binary
from .errors import DriveError, Unstorable
from .lines import encode_line
from .status import Line

# Long enough to serve a series of blocks, and short enough that a program with many stores has few processes.
_IDLE_SECONDS = 10
# How long a process that has closed its output is given to exit, so that its status can be reported.
_EXIT_SECONDS = 2
# How long an exiting program waits for its processes to close their stores.
_CLOSING_SECONDS = 10
_STDERR_BYTES_KEPT = 4096
# `drive` cannot read the `id` of a longer line, so its refusal could not be told from a fault of the process.
_LINE_BYTES_MAX = 512 << 20
_DATABASE_FILE = "store.sqlite"
_REPEATABLE_OPS = ("runs", "status", "export")


@dataclass(frozen=True)
class Target:
    """Everything that a process is started with. It is read when a block opens, so a later `chdir` changes nothing."""

    binary: str
    # A URL may hold a password.
    store: str = field(repr=False)
    default_mode: str | None

    @classmethod
    def of(cls, store: str | os.PathLike[str] | None) -> Self:
        place = os.fspath(store) if store is not None else os.environ.get("RESEAL_STORE") or ".reseal"
        if not place:
            raise ValueError("store is empty; give a folder or a postgres:// URL, or leave it out")
        place = place if "://" in place else os.path.abspath(place)
        return cls(find_binary(), place, os.environ.get("RESEAL_MODE"))

    @property
    def is_folder(self) -> bool:
        return os.path.isabs(self.store)

    def find_database(self) -> tuple[int, int] | None:
        """The device and inode of a folder's database, if it has one."""
        if not self.is_folder:
            return None
        try:
            found = os.stat(os.path.join(self.store, _DATABASE_FILE))
        except OSError:
            return None
        return found.st_dev, found.st_ino


class _Pipe(asyncio.Protocol):
    def __init__(self, on_data: Callable[[bytes], None]) -> None:
        self._on_data = on_data
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def data_received(self, data: bytes) -> None:
        self._on_data(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set_result(None)


class Child:
    """One process, shared by any number of sessions. Each line has an `id`, which routes its answer.

    Get one from `acquire`, and `release` it afterwards. The process ends when its input closes: when it has
    been idle for a while, and when this process ends in any way.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        self.has_answered = False
        self.is_lost = False
        self._ids = itertools.count(1)
        self._pending: dict[int, asyncio.Future[Line]] = {}
        self._unread = bytearray()
        self._stderr = b""
        self._fault = ""
        self._users = 0
        self._idle_timer: asyncio.TimerHandle | None = None
        self._database: tuple[int, int] | None = None
        self._input: asyncio.WriteTransport | None = None
        self._unsent: list[bytes] = []
        self._ending: asyncio.Task[None] | None = None
        with _spawning:
            self._process = _spawn(target)
            _running.add(self)
        self._connecting = asyncio.create_task(self._connect())

    @classmethod
    def acquire(cls, target: Target) -> "Child":
        child = _children.get(target)
        if child is not None and child._store_was_deleted():
            # It ends once it has been idle, like any other.
            del _children[target]
        if target not in _children:
            _children[target] = cls(target)
        child = _children[target]
        child._users += 1
        if child._idle_timer is not None:
            child._idle_timer.cancel()
        return child

    @classmethod
    async def retire_unused(cls) -> list[subprocess.Popen[bytes]]:
        """Tells the processes that nobody is using to end, and returns them, with those that are already ending."""
        unused = [child for child in _running if child._users == 0]
        for child in unused:
            child._retire()
        return [child._process for child in unused]

    def release(self) -> None:
        self._users -= 1
        if self._users == 0:
            self._idle_timer = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._retire)

    async def ask(self, line: Line) -> Line:
        """Sends a line, and returns its answer. An answer that is an error is raised."""
        if self._ending is not None:
            await self._ending
            raise self._loss()
        line_id = next(self._ids)
        try:
            data = encode_line({**line, "id": line_id})
        except (TypeError, ValueError, RecursionError) as error:
            raise Unstorable(f"the {line['op']!r} for `reseal drive` is not JSON: {error}") from error
        if len(data) > _LINE_BYTES_MAX:
            limit = f"`reseal drive` takes at most {_LINE_BYTES_MAX:,}"
            raise Unstorable(f"it has {len(data):,} bytes as JSON, and {limit}; keep the data in a file instead")
        self._pending[line_id] = answered = asyncio.get_running_loop().create_future()
        self._unsent.append(data + b"\n")
        self._flush()
        answer: Line = await answered
        self._database = self._database or self.target.find_database()
        if "error" in answer:
            raise self._refusal(line["op"], answer["error"])
        return answer

    async def _connect(self) -> None:
        loop = asyncio.get_running_loop()
        self._input, _ = await loop.connect_write_pipe(asyncio.Protocol, self._process.stdin)
        _, errors = await loop.connect_read_pipe(lambda: _Pipe(self._handle_stderr), self._process.stderr)
        _, output = await loop.connect_read_pipe(lambda: _Pipe(self._handle_stdout), self._process.stdout)

        def handle_end_of_output(_: object) -> None:
            self._ending = loop.create_task(self._end(errors))

        output.closed.add_done_callback(handle_end_of_output)
        self._flush()

    def _flush(self) -> None:
        if self._input is not None and not self._input.is_closing():
            self._input.writelines(self._unsent)
            self._unsent.clear()

    def _handle_stderr(self, data: bytes) -> None:
        self._stderr = (self._stderr + data)[-_STDERR_BYTES_KEPT:]

    def _handle_stdout(self, data: bytes) -> None:
        self._unread += data
        if b"\n" not in data:
            return
        *lines, self._unread = self._unread.split(b"\n")
        for line in lines:
            try:
                answer = json.loads(line)
                answered = self._pending.pop(answer.pop("id"))
            except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
                # Some line will now never be answered, and there is no telling which.
                self._fault = self._fault or line[:_STDERR_BYTES_KEPT].decode(errors="replace")
                self._process.kill()
            else:
                self.has_answered = True
                answered.set_result(answer)

    async def _end(self, errors: _Pipe) -> None:
        self.is_lost = True
        self._retire()
        deadline = asyncio.get_running_loop().time() + _EXIT_SECONDS
        await asyncio.wait([errors.closed], timeout=_EXIT_SECONDS)
        while self._process.poll() is None:
            if asyncio.get_running_loop().time() > deadline:
                self._process.kill()
            await asyncio.sleep(0.005)
        with _spawning:
            _running.discard(self)
        for answered in self._pending.values():
            answered.set_exception(self._loss())
        self._pending.clear()

    def _store_was_deleted(self) -> bool:
        """The process would keep writing to the deleted files, even if a new store has taken their place."""
        return self._database is not None and self._database != self.target.find_database()

    def _retire(self) -> None:
        if _children.get(self.target) is self:
            del _children[self.target]
        if self._input is not None:
            self._input.close()

    def _loss(self) -> DriveError:
        status = self._process.returncode
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        if self._fault:
            how = f"gave an answer that belongs to no request ({self._fault})"
        advice = "run the program again to continue" if self.has_answered else "check RESEAL_BIN and the store"
        stderr = self._stderr.decode(errors="replace").strip()
        return DriveError("drive", f"`{self.target.binary} drive` {how}; {advice}\n{stderr}".strip())

    def _refusal(self, op: str, error: Line) -> DriveError:
        if error["kind"] == "request" and f"unknown variant `{op}`" in error["message"]:
            advice = "install the one that comes with this package, or set RESEAL_BIN to a newer one"
            return DriveError("drive", f"the binary {self.target.binary} is too old for durable runs; {advice}")
        return DriveError(error["kind"], error["message"])


async def acquire_and_ask(target: Target, line: Line) -> tuple[Child, Line]:
    """Sends a line that is safe to send twice. The caller must release the child."""
    while True:
        child = Child.acquire(target)
        was_running = child.has_answered
        try:
            return child, await child.ask(line)
        except Exception:
            child.release()
            # A process may have died while it was idle, too recently for that to be noticed.
            if not (was_running and child.is_lost):
                raise


async def ask_once(target: Target, line: Line) -> Line:
    """Sends a line that belongs to no session."""
    if line["op"] in _REPEATABLE_OPS:
        child, answer = await acquire_and_ask(target, line)
        child.release()
        return answer
    child = Child.acquire(target)
    try:
        return await child.ask(line)
    finally:
        child.release()


# The child that a new session gets, for each store.
_children: dict[Target, Child] = {}
# Every child whose process has not been seen to exit. A retired one may still be closing its store.
_running: set[Child] = set()
# Held across a fork, so that a forked process knows of every pipe that it has inherited.
_spawning = threading.RLock()
# What a parent process was using. It is kept so that it is never finalised in this one.
_inherited: list[object] = []


def _spawn(target: Target) -> subprocess.Popen[bytes]:
    # Other users can read a command line, and the store's URL may hold a password.
    environment = {**os.environ, "RESEAL_STORE": target.store}
    try:
        return subprocess.Popen(
            [target.binary, "drive"],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment,
            # A URL may name a certificate by a relative path. Nothing else should depend on the working folder.
            cwd=os.sep if target.is_folder else None,
            # Ctrl-C goes to the whole process group, and the program still has results to seal after it.
            start_new_session=True,
        )
    except OSError as error:
        raise DriveError("drive", f"cannot start {target.binary}: {error}; check RESEAL_BIN") from error


@atexit.register
def _wait_for_stores_to_close() -> None:
    """A process tidies its store as it ends. Whoever ran this program may copy or delete that store next."""
    if not _running:
        return
    deadline = time.monotonic() + _CLOSING_SECONDS
    with contextlib.suppress(TimeoutError, subprocess.TimeoutExpired):
        for process in background.submit(Child.retire_unused()).result(_CLOSING_SECONDS):
            process.wait(max(0, deadline - time.monotonic()))


def _close_inherited_pipes() -> None:
    """A copy of the input pipe would keep the parent's `reseal drive` running after the parent has ended."""
    global _spawning
    _spawning = threading.RLock()
    for child in _running:
        process = child._process
        for pipe in (process.stdin, process.stdout, process.stderr):
            if pipe is not None:
                pipe.close()
    _inherited.extend(_running)
    _children.clear()
    _running.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _spawning.acquire(),
        after_in_parent=lambda: _spawning.release(),
        after_in_child=_close_inherited_pipes,
    )
