"""Reads what LangGraph passes to the node that is running."""

from langgraph.config import get_config

# Neither key has a public name.
CHECKPOINTER_KEY = "__pregel_checkpointer"
_RESUMING_KEY = "__pregel_resuming"


def has_checkpointer() -> bool:
    """Whether the graph has one. A thread id does not show that, since any graph accepts one."""
    return bool(get_config()["configurable"].get(CHECKPOINTER_KEY))


def is_resuming() -> bool:
    """Whether this is the first step since the graph was resumed."""
    return bool(get_config()["configurable"].get(_RESUMING_KEY))


def task_namespace() -> str:
    """The path to this task, such as `cashier:TASK_ID|model:TASK_ID`. Graphs that it runs are saved below it."""
    return str(get_config()["configurable"]["checkpoint_ns"])


def graph_namespace() -> str:
    """Where this graph's checkpoints are saved in the thread. It is empty for an outermost graph."""
    return task_namespace().rpartition("|")[0]
