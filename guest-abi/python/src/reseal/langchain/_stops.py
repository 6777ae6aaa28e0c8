"""Gets `Waiting`, `Diverged` and the other stops to the program, past middleware that handles errors."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

from langchain_core.messages import BaseMessage
from langgraph.errors import GraphBubbleUp

from ..adapter import Diverged, Stopped

_SUMMARY_ADVICE = (
    "This request holds a summary. To record summaries too, give `SummarizationMiddleware` a model from "
    "`reseal.langchain.wrap(model)`, and start a run under another name."
)


@contextmanager
def advice_on_summaries(messages: Sequence[BaseMessage]) -> Iterator[None]:
    """Names the likely cause if a request diverges in its messages, and one of them is a summary."""
    try:
        yield
    except Diverged as diverged:
        has_summary = any(message.additional_kwargs.get("lc_source") == "summarization" for message in messages)
        if has_summary and diverged.field.startswith("messages"):
            diverged.add_note(_SUMMARY_ADVICE)
        raise


@contextmanager
def stops_as_control_flow() -> Iterator[None]:
    """Raises a stop as an error that is also a `GraphBubbleUp`.

    LangChain's retry, fallback and error middleware let that class pass. They would retry any other error, and then
    hand the program a made-up answer. LangGraph also does not cancel parallel calls for it.
    """
    try:
        yield
    except Stopped as stop:
        if isinstance(stop, GraphBubbleUp):
            raise
        stop_class: type = type(stop)
        bubbling_class = _bubbling_subclass(stop_class)
        bubbling = bubbling_class.__new__(bubbling_class)
        bubbling.args = stop.args
        vars(bubbling).update(vars(stop))
        raise bubbling from stop.__cause__


@cache
def _bubbling_subclass(stop_class: type) -> type[Stopped]:
    return type(stop_class.__name__, (stop_class, GraphBubbleUp), {"__module__": __name__})
