"""Makes the SDK's sessions safe to use again after a restart. Here they are *histories*, since Reseal has sessions too.

The SDK reads a history when a run starts, and adds to it after each step. After a crash the history already holds part
of the run, so the first request would differ and the items would be added twice. To prevent that, each read is
recorded, and an item is added only if an earlier execution has not added it.

A run that is resumed from a `RunState` takes its messages from that state, so its reads are not recorded. Its first
item holds the id of a call, so that item can be looked for in the whole history.
"""

from typing import Any

from agents import OpenAIConversationsSession, RunContextWrapper
from agents.items import TResponseInputItem
from agents.memory import Session as History
from agents.memory import is_openai_responses_compaction_aware_session
from agents.memory.session import _call_session_method, _get_session_wrapper

from .._errors import ResealError
from ..adapter import Session
from ._requests import as_json
from ._resuming import is_resumed

# With no limit, a history applies its own default one. This is the largest number that every database accepts.
_EVERY_ITEM = 2**31 - 1


def with_recorded_history(session: Session, history: History) -> History:
    if isinstance(history, _RecordedHistory):
        return history
    if isinstance(history, OpenAIConversationsSession) or is_openai_responses_compaction_aware_session(history):
        problem = f"OpenAI rewrites the items of {type(history).__name__}, so a restart could add them twice"
        raise ResealError("unsupported", f"{problem}; use a local session such as SQLiteSession, or conversation_id")
    return _RecordedHistory(session, history)


class _RecordedHistory:
    """One run's view of a history."""

    def __init__(self, session: Session, history: History) -> None:
        self.session_id = history.session_id
        self.session_settings = getattr(history, "session_settings", None)
        self._session = session
        self._history = history
        # The sealed result of the run's first read, which says where the history ended before the run.
        self._first_read: dict[str, Any] | None = None
        self._added: list[TResponseInputItem] = []
        self._is_resumed = is_resumed()

    async def get_items(
        self, limit: int | None = None, *, wrapper: RunContextWrapper[Any] | None = None
    ) -> list[TResponseInputItem]:
        if self._is_resumed:
            unrecorded: list[TResponseInputItem] = await self._call_history("get_items", wrapper, limit=limit)
            return unrecorded

        async def read(_edited: object) -> dict[str, Any]:
            stored = await self._stored_items(wrapper)
            items = as_json(await self._call_history("get_items", wrapper, limit=limit))
            return {"items": items, "count": len(stored), "last": stored[-1] if stored else None}

        arguments = {"session_id": self.session_id, "limit": limit}
        result = await self._session.call_async("session.get_items", arguments, read, effect="read")
        if self._first_read is None:
            self._first_read = result
        items: list[TResponseInputItem] = as_json(result["items"])
        return items

    async def add_items(
        self, items: list[TResponseInputItem], *, wrapper: RunContextWrapper[Any] | None = None
    ) -> None:
        if self._session.stopped is not None:
            # The SDK may have turned the stop into a tool's result, which does not belong in the conversation.
            raise self._session.stopped
        if self._first_read is None and not self._is_resumed:
            await self.get_items(wrapper=wrapper)
        first_new = len(self._added)
        self._added += items
        if self._session.is_replay:
            return

        # Look for this run's items in order. Another run may have added its own between them.
        stored = self._since_run_began(await self._stored_items(wrapper))
        missing: list[TResponseInputItem] = []
        for position, item in enumerate(self._added):
            data = as_json(item)
            if data in stored:
                stored = stored[stored.index(data) + 1 :]
            elif position >= first_new:
                missing = self._added[position:]
                break
        if missing:
            await self._call_history("add_items", wrapper, missing)

    async def pop_item(self, *, wrapper: RunContextWrapper[Any] | None = None) -> TResponseInputItem | None:
        """The SDK takes back its own items before it retries a request."""
        last_added = self._added.pop() if self._added else None
        if self._session.is_replay:
            return last_added
        popped: TResponseInputItem | None = await self._call_history("pop_item", wrapper)
        return popped

    async def clear_session(self, *, wrapper: RunContextWrapper[Any] | None = None) -> None:
        self._added.clear()
        if not self._session.is_replay:
            await self._call_history("clear_session", wrapper)

    def _since_run_began(self, stored: list[Any]) -> list[Any]:
        """A history may have dropped its oldest items, so the item that was last may have moved towards the front."""
        if self._first_read is None:
            return stored
        start = min(self._first_read["count"], len(stored))
        while start > 0 and stored[start - 1] != self._first_read["last"]:
            start -= 1
        return stored[start:]

    async def _stored_items(self, wrapper: RunContextWrapper[Any] | None) -> list[Any]:
        items: list[Any] = as_json(await self._call_history("get_items", wrapper, limit=_EVERY_ITEM))
        return items

    async def _call_history(
        self, method: str, wrapper: RunContextWrapper[Any] | None, *args: Any, **kwargs: Any
    ) -> Any:
        accepted_wrapper = _get_session_wrapper(self._history, wrapper)
        return await _call_session_method(getattr(self._history, method), *args, wrapper=accepted_wrapper, **kwargs)
