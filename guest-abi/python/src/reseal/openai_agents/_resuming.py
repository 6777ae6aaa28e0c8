"""Tells a run that starts from its input from one that the SDK resumes from a `RunState`.

A resumed run starts at the calls that were waiting for the SDK's own approval, and never asks for the earlier steps.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from agents import RunState

_is_resumed = ContextVar("reseal_is_resumed", default=False)


def is_resumed() -> bool:
    return _is_resumed.get()


@contextmanager
def starting_from(input: object) -> Iterator[None]:
    """Covers the start of a run. The run's tasks inherit the answer."""
    previous = _is_resumed.get()
    _is_resumed.set(isinstance(input, RunState))
    try:
        yield
    finally:
        # A token could not be reset if a coroutine is closed from another context.
        _is_resumed.set(previous)
