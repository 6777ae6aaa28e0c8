"""One session with `reseal drive`. Every coroutine here runs on the background thread.

Most of this module is about stopping. A framework cancels its other tools as soon as one raises, and a write that is
cancelled becomes unknown. So a stop goes through three stages:

1. It is noted. The calls around the code that met it are *interrupted*: they will be abandoned, whatever they return.
2. Every other call finishes. Calls that the same reply asked for may still start, so its approvals show up together.
3. It is raised. From then on nothing starts, except inside a call that is still finishing.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from .child import Child, Target, acquire_and_ask, ask_once
from .errors import Diverged, DriveError, ScopeError, Stopped, Unstorable, Waiting
from .lines import encode_json
from .status import Json, Line

# How long a stop waits for parallel calls to arrive: when none is known to be coming, and when a reply asked for more.
_ARRIVAL_SECONDS = 0.05
_EXPECTED_ARRIVAL_SECONDS = 1.0
# The longest wait for other calls to finish. One of them may need a lock that the stopped code holds.
_FINISH_SECONDS = 120.0
_POLL_SECONDS = 0.005
# A result that has lost its session waits about a minute for the run's lock, as `drive` does for one that has not.
_LOCK_ATTEMPTS = 1200
_LOCK_PAUSE_SECONDS = 0.05


@dataclass(frozen=True)
class Caller:
    """Where the program is waiting for an answer. `loop` is `None` if it blocks its thread to wait."""

    thread: threading.Thread
    loop: asyncio.AbstractEventLoop | None

    @classmethod
    def blocking(cls) -> "Caller":
        return cls(threading.current_thread(), None)

    @classmethod
    def awaiting(cls) -> "Caller":
        return cls(threading.current_thread(), asyncio.get_running_loop())

    def can_run_while(self, waiter: "Caller") -> bool:
        """Whether this caller's code can make progress while `waiter` waits."""
        if waiter.loop is None and waiter.thread is self.thread:
            return False
        return self.loop is None or self.loop.is_running()


@dataclass(eq=False)
class Attempt:
    """A request or a call, from when the program asks for it until it is answered, sealed or abandoned."""

    kind: Literal["request", "read", "write"]
    caller: Caller
    parent: "Attempt | None"
    tool: str | None = None
    stage: Literal["asking", "live", "ending", "over"] = "asking"
    # How later lines name it once it is live: by its `call` or its `ticket`.
    handle: Line = field(default_factory=dict)
    is_given_up: bool = False
    is_interrupted: bool = False


class Protocol:
    """Call `open`, then `start` for each attempt, then `close`. An attempt that goes live needs `seal` or `give_up`."""

    def __init__(self, target: Target, opening: Line) -> None:
        self.stop: Stopped | None = None
        self.is_closed = False
        self.opened: Line = {}
        self._target = target
        self._opening = opening
        self._child: Child | None = None
        self._session: Json = None
        self._is_opening = False
        self._is_closing = False
        self._is_stop_raised = False
        self._attempts: set[Attempt] = set()
        self._last_arrival: float | None = None
        self._expected_provider_ids: set[str] = set()

    @property
    def ignore(self) -> list[str]:
        return list(self._opening["ignore"])

    async def open(self) -> None:
        self._is_opening = True
        try:
            self._child, answer = await acquire_and_ask(self._target, self._opening)
            _raise_if_stop(answer)
            self._session = answer["session"]
            self.opened = answer
        finally:
            self._is_opening = False

    async def ignore_too(self, patterns: list[str]) -> None:
        """Adds to the `ignore` patterns of a replay. They are fixed once it has been asked for a step."""
        added = [pattern for pattern in patterns if pattern not in self.ignore]
        if not added or self._last_arrival is not None:
            return
        assert self._child is not None, "the session is open"
        self._opening = {**self._opening, "ignore": self.ignore + added}
        reopened = await self._child.ask(self._opening)
        await self._ask({"op": "close", "completed": False})
        self._session = reopened["session"]

    async def start(self, attempt: Attempt, line: Line) -> Line:
        """Sends a `request` or a `call`. The answer's outcome is `live`, `recorded`, `resolved` or `denied`."""
        self._last_arrival = time.monotonic()
        self._expected_provider_ids.discard(line.get("provider_id", ""))
        if attempt.parent is not None:
            line = {**line, "parent": attempt.parent.handle["call"]}
        self._attempts.add(attempt)
        try:
            answer = await self._ask_until_decided(attempt, line)
        except Stopped as stop:
            self._forget(attempt)
            if attempt.is_given_up or (self._is_closing and isinstance(stop, ScopeError)):
                raise
            raise await self.stop_with(stop, attempt.parent, attempt.caller) from stop.__cause__
        if answer["outcome"] != "live":
            self._forget(attempt)
            return answer
        attempt.handle = {key: answer[key] for key in ("call", "ticket") if key in answer}
        attempt.stage = "live"
        if attempt.is_given_up:
            await self.give_up(attempt)
        return answer

    async def _ask_until_decided(self, attempt: Attempt, line: Line) -> Line:
        is_repeat = False
        while True:
            self._check_may_start(attempt, is_repeat)
            answer = await self._ask_about(attempt, line)
            if not await _pause_if_again(answer):
                return answer
            is_repeat = True

    def _check_may_start(self, attempt: Attempt, is_repeat: bool) -> None:
        if attempt.is_given_up:
            raise ScopeError("the caller stopped waiting")
        parent = attempt.parent
        if parent is not None and parent.stage == "live" and not parent.is_interrupted and not self.is_closed:
            return
        if self.stop is not None:
            is_parallel_call = attempt.kind != "request" and not is_repeat and not self._is_stop_raised
            if not (is_parallel_call and isinstance(self.stop, Waiting)):
                raise self.stop
        if self._is_closing:
            raise ScopeError("the durable block has ended; wait for its threads and tasks before you leave it")

    async def seal(self, attempt: Attempt, line: Line) -> None:
        """Sends a `seal_reply` or a `seal_result`."""
        if attempt.is_interrupted:
            assert self.stop is not None, "only a stop interrupts a call"
            raise await self.abandon_and_stop(attempt, self.stop)
        attempt.stage = "ending"
        self._expected_provider_ids.update(call["id"] for call in line.get("calls", []))
        try:
            while await _pause_if_again(await self._ask_about(attempt, {**line, **attempt.handle})):
                pass
        except Stopped as stop:
            assert self._child is not None, "the session was opened"
            is_session_gone = self._child.is_lost or self.is_closed
            if not (is_session_gone and await self._save_without_session(attempt, line)):
                attempt.stage = "live"
                raise await self.abandon_and_stop(attempt, stop) from stop.__cause__
        self._forget(attempt)

    async def _save_without_session(self, attempt: Attempt, line: Line) -> bool:
        """Saves a call's result after its session has gone, so that nobody has to find out what the call did."""
        if attempt.kind == "request":
            return False
        result = {"content": encode_json(line["value"]).decode(), "error": line["failed"]}
        for _ in range(_LOCK_ATTEMPTS):
            try:
                await ask_once(self._target, {"op": "result", "run": self._opening["run"], **attempt.handle, **result})
                return True
            except (DriveError, Unstorable) as error:
                if error.kind != "busy":
                    break
            await asyncio.sleep(_LOCK_PAUSE_SECONDS)
        return False

    async def give_up(self, attempt: Attempt, error: str | None = None) -> None:
        """Abandons an attempt if it is live, or as soon as it goes live. One that is being sealed is left to finish.

        `error` says why a live request failed, for the journal.
        """
        attempt.is_given_up = True
        if attempt.stage != "live":
            return
        attempt.stage = "ending"
        line = {"op": "abandon", **attempt.handle}
        if error is not None:
            line["error"] = error
        # If this fails, the run is left as after a crash, which is what abandoning means.
        with suppress(Stopped):
            await self._ask(line)
        self._forget(attempt)

    async def abandon_and_stop(self, attempt: Attempt, stop: Stopped) -> Stopped:
        self._note(stop, attempt.parent)
        await self.give_up(attempt)
        return await self.stop_with(stop, attempt.parent, attempt.caller)

    async def stop_with(self, stop: Stopped, inside: Attempt | None, waiter: Caller) -> Stopped:
        """Stops the session, lets its other calls finish, and returns the error to raise, which is its first stop."""
        first_stop = self._note(stop, inside)

        def is_settled() -> bool:
            return not self._may_more_calls_arrive() and not self._is_busy(waiter, ("read", "write"))

        await _wait_until(is_settled)
        self._is_stop_raised = True
        return first_stop

    def _note(self, stop: Stopped, inside: Attempt | None) -> Stopped:
        while inside is not None:
            inside.is_interrupted = True
            inside = inside.parent
        if self.stop is None:
            self.stop = stop
        elif isinstance(self.stop, Waiting) and isinstance(stop, Waiting):
            # A later status also lists the calls that were opened in between.
            is_same_run = stop.status["run"] == self.stop.status["run"]
            if is_same_run and stop.status["step"] >= self.stop.status["step"]:
                self.stop.status = stop.status
                self.stop.args = stop.args
        return self.stop

    def _may_more_calls_arrive(self) -> bool:
        if self._is_stop_raised or self._last_arrival is None or not isinstance(self.stop, Waiting):
            return False
        patience = _EXPECTED_ARRIVAL_SECONDS if self._expected_provider_ids else _ARRIVAL_SECONDS
        return time.monotonic() < self._last_arrival + patience

    def _is_busy(self, waiter: Caller, kinds: tuple[str, ...]) -> bool:
        """Whether a line is unanswered, or a live attempt of one of these kinds can still finish."""
        for attempt in self._attempts:
            if attempt.stage != "live":
                return True
            if attempt.kind in kinds and not attempt.is_interrupted and attempt.caller.can_run_while(waiter):
                return True
        return False

    async def close(self, waiter: Caller, *, completed: bool, lets_writes_finish: bool) -> Stopped | None:
        """Ends the session, and returns the stop that the block must raise, if there is one."""
        self._is_closing = True
        kinds = ("write",) if lets_writes_finish else ()
        await _wait_until(lambda: not self._is_opening and not self._is_busy(waiter, kinds))
        if self._child is None:
            return None
        # `_ask` refuses once the session is closed, and no other line may follow this one.
        self.is_closed = True
        try:
            line = {"op": "close", "session": self._session, "completed": completed and self.stop is None}
            while await _pause_if_again(answer := await self._child.ask(line)):
                pass
            _raise_if_stop(answer)
        except Stopped as stop:
            # The program's own exception says more than a failure to close after it.
            if completed or self.stop is not None:
                self._note(stop, None)
        finally:
            self._child.release()
        return self.stop

    async def _ask_about(self, attempt: Attempt, line: Line) -> Line:
        try:
            return await self._ask(line)
        except Unstorable as error:
            subject = "a model request" if attempt.tool is None else f"a call of {attempt.tool!r}"
            raise Unstorable(f"{subject} cannot be stored: {error}", attempt.tool) from error.__cause__

    async def _ask(self, line: Line) -> Line:
        assert self._child is not None, "the session was opened"
        if self.is_closed:
            raise ScopeError("the durable block has ended; wait for its threads and tasks before you leave it")
        answer = await self._child.ask({**line, "session": self._session})
        _raise_if_stop(answer)
        return answer

    def _forget(self, attempt: Attempt) -> None:
        attempt.stage = "over"
        self._attempts.discard(attempt)


def _raise_if_stop(answer: Line) -> None:
    if answer["outcome"] == "waiting":
        raise Waiting(answer["message"], answer["status"])
    if answer["outcome"] == "diverged":
        raise Diverged(answer["message"], answer["step"], answer["field"], answer["diff"])


async def _pause_if_again(answer: Line) -> bool:
    """Whether the line must be sent again. If so, this first waits for as long as the answer asks."""
    if answer["outcome"] != "again":
        return False
    await asyncio.sleep(answer["after_ms"] / 1000)
    return True


async def _wait_until(is_done: Callable[[], bool]) -> None:
    """Polls, because nothing reports that one of the program's loops has stopped running."""
    deadline = time.monotonic() + _FINISH_SECONDS
    while not is_done() and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)
