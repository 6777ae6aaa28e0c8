"""Keeps a tool's exception from cancelling the other calls of the same reply.

In an async graph, LangGraph cancels them as soon as one raises, and a write that is cancelled becomes unknown. A
blocking graph already waits for its threads.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from langgraph.errors import GraphBubbleUp

from ..adapter import Session, Stopped

# Each call in progress has an event, which is set when it ends. The key is the loop, the session and the reply's id.
_in_progress: dict[tuple[asyncio.AbstractEventLoop, Session, str | None], set[asyncio.Event]] = {}


@asynccontextmanager
async def failing_after_siblings(session: Session, reply_id: str | None) -> AsyncIterator[None]:
    """Holds back an exception from the enclosed call until the reply's other calls have ended."""
    key = (asyncio.get_running_loop(), session, reply_id)
    calls = _in_progress.setdefault(key, set())
    has_ended = asyncio.Event()
    calls.add(has_ended)
    try:
        try:
            yield
        finally:
            has_ended.set()
            calls.remove(has_ended)
            if not calls:
                del _in_progress[key]
    except (Stopped, GraphBubbleUp):
        # The session has already waited for the other calls, or LangGraph will.
        raise
    except Exception:
        while calls:
            await next(iter(calls)).wait()
        raise
