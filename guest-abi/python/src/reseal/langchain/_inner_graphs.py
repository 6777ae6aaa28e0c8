"""Starts the graphs inside a tool again when the tool does.

A graph inside a tool shares its caller's checkpointer, so LangGraph resumes it halfway when the thread is resumed. The
run expects a tool that starts again to ask for all its sealed steps, and would report the missing ones as a divergence.
"""

from copy import copy
from typing import Any
from weakref import WeakKeyDictionary

from langchain.agents.middleware import ToolCallRequest
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from ..adapter import Session
from ._config import CHECKPOINTER_KEY, has_checkpointer, is_resuming, task_namespace

_INTERRUPT_CHANNEL = "__interrupt__"

# The namespaces of the tasks whose tools have started in each block.
_started: WeakKeyDictionary[Session, set[str]] = WeakKeyDictionary()


def restart_inner_graphs(session: Session, request: ToolCallRequest) -> None:
    """Call this just before a tool runs. It hides the checkpoints that the tool left in an earlier block."""
    if not has_checkpointer():
        return
    namespace = task_namespace()
    started = _started.setdefault(session, set())
    # Within one block, a step that is asked for twice runs twice, so there the graphs must resume.
    if is_resuming() and namespace not in started:
        settings = request.runtime.config["configurable"]
        settings[CHECKPOINTER_KEY] = _hiding(settings[CHECKPOINTER_KEY], namespace)
    started.add(namespace)


def _hiding(saver: BaseCheckpointSaver[Any], namespace: str) -> BaseCheckpointSaver[Any]:
    """A view of `saver` that finds no checkpoint below `namespace`, unless it waits for the answer to an interrupt."""

    def visible(saved: CheckpointTuple | None) -> CheckpointTuple | None:
        if saved is None or not saved.config["configurable"]["checkpoint_ns"].startswith(namespace):
            return saved
        is_interrupted = any(channel == _INTERRUPT_CHANNEL for _, channel, _ in saved.pending_writes or ())
        return saved if is_interrupted else None

    def get_tuple(config: RunnableConfig) -> CheckpointTuple | None:
        return visible(saver.get_tuple(config))

    async def aget_tuple(config: RunnableConfig) -> CheckpointTuple | None:
        return visible(await saver.aget_tuple(config))

    # A shallow copy shares the saver's storage and its locks.
    view = copy(saver)
    vars(view).update(get_tuple=get_tuple, aget_tuple=aget_tuple)
    return view
