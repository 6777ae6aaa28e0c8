"""One event loop on a daemon thread, which does all the talking to `reseal drive`.

Programs call from any thread and any loop. Their work is handed to this one, so the state behind it needs no locks.
Work that was handed over always runs to its end: cancelling the caller does not cancel a line that is half answered.
"""

import asyncio
import contextvars
import os
import selectors
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


class _Background:
    def __init__(self) -> None:
        # An epoll or kqueue object would be shared with a forked process, which could then disturb this one.
        self.loop = asyncio.SelectorEventLoop(selectors.PollSelector())
        # A loop holds its tasks only weakly.
        self.tasks: set[asyncio.Task[None]] = set()
        threading.Thread(target=self.loop.run_forever, name="reseal", daemon=True).start()

    def start(self, work: Coroutine[Any, Any, T], outcome: Future[T]) -> None:
        task = self.loop.create_task(_report(work, outcome))
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)


async def _report(work: Coroutine[Any, Any, T], outcome: Future[T]) -> None:
    try:
        outcome.set_result(await work)
    except Exception as error:
        outcome.set_exception(error)


_background: _Background | None = None
_starting = threading.Lock()
# The loops of parent processes. They are kept so that their tasks are never finalised in this one.
_inherited: list[_Background | None] = []


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Starts `work`, and does not wait for it. Work starts in the order in which it was submitted."""
    global _background
    # An empty context keeps the caller's variables from living as long as the thread or a pipe does.
    context = contextvars.Context()
    if _background is None:
        with _starting:
            _background = _background or context.run(_Background)
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()
    _background.loop.call_soon_threadsafe(_background.start, work, outcome, context=context)
    return outcome


def run(work: Coroutine[Any, Any, T]) -> T:
    """Blocks this thread until `work` is done."""
    return submit(work).result()


async def run_async(work: Coroutine[Any, Any, T]) -> T:
    """Waits for `work` without blocking the caller's loop."""
    return await asyncio.wrap_future(submit(work))


def _forget_after_fork() -> None:
    global _background, _starting
    _inherited.append(_background)
    _background = None
    _starting = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_after_fork)
