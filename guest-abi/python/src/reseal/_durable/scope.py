"""Which block, and which live call, the running code is inside."""

import asyncio
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .errors import ScopeError
from .protocol import Attempt

if TYPE_CHECKING:
    from .session import Session


@dataclass(frozen=True)
class LiveCall:
    """`own_step` names the step that this call already stands for, when a framework's tool is also a step."""

    attempt: Attempt
    key: str
    own_step: str | None


@dataclass(frozen=True)
class Scope:
    session: "Session | None"
    call: LiveCall | None = None


OUTSIDE = Scope(None)

# `None` means that nothing is known, as in a thread that no block started.
variable: ContextVar[Scope | None] = ContextVar("reseal_scope", default=None)
open_sessions: set["Session"] = set()


def current_scope() -> Scope:
    """Raises `ScopeError` where carrying on might run a call of some block with no gate and no record."""
    scope = variable.get()
    if scope is None:
        if open_sessions and _may_be_a_worker():
            raise ScopeError(
                f"the thread {threading.current_thread().name!r} belongs to no durable block, but one is open, and the "
                "thread may be working for it; give the thread `reseal.bind(function)`, called inside the block that "
                "the work belongs to, or outside every block if it belongs to none"
            )
        return OUTSIDE
    if scope.session is not None:
        scope.session._check_usable()
    return scope


def _may_be_a_worker() -> bool:
    """A task inherits its scope, so code on an event loop that has none is outside every block."""
    if threading.current_thread() is threading.main_thread():
        return False
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return True
    return False


@contextmanager
def entered(scope: Scope) -> Iterator[None]:
    previous = variable.get()
    variable.set(scope)
    try:
        yield
    finally:
        # A token could not be reset if a coroutine is closed from another context.
        variable.set(previous)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=open_sessions.clear)
