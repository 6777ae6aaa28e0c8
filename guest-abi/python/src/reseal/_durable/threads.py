"""Carries a block into the threads that work for it.

Python does not pass context variables to a thread. Guessing a thread's block would record a payment in the wrong run
when two are open. So the first block wraps `Thread.start` and `ThreadPoolExecutor.submit`, as tracing libraries do. The
wrappers carry Reseal's own variable, and change nothing else.
"""

import functools
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar, cast

from . import scope

P = ParamSpec("P")
R = TypeVar("R")


def bind(function: Callable[P, R]) -> Callable[P, R]:
    """Ties a function to the block in which `bind` is called, or to no block, whichever thread or task then runs it.

    Tasks, new threads and `ThreadPoolExecutor` need no binding. It is for workers that take their jobs from a queue:

        jobs.put(reseal.bind(pay))
    """
    here = scope.variable.get() or scope.OUTSIDE
    if not inspect.iscoroutinefunction(function):
        return functools.wraps(function)(functools.partial(_run_in, here, function))

    @functools.wraps(function)
    async def bound(*args: P.args, **kwargs: P.kwargs) -> Any:
        with scope.entered(here):
            return await function(*args, **kwargs)

    return cast(Callable[P, R], bound)


def _run_in(place: scope.Scope, function: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
    with scope.entered(place):
        return function(*args, **kwargs)


@functools.cache
def carry_scope_into_threads() -> None:
    """Installs the wrappers, once."""
    start = threading.Thread.start
    submit: Callable[..., Future[Any]] = ThreadPoolExecutor.submit

    @functools.wraps(start)
    def start_in_scope(thread: threading.Thread) -> None:
        here = scope.variable.get()
        if here is not None and here.session is not None:
            thread.run = functools.partial(_run_in, here, thread.run)  # type: ignore[method-assign]
        start(thread)

    @functools.wraps(submit)
    def submit_in_scope(
        pool: ThreadPoolExecutor, function: Callable[..., R], /, *args: Any, **kwargs: Any
    ) -> Future[R]:
        # A pool of interpreters pickles its jobs, and a scope cannot be pickled.
        if type(pool).__name__ == "InterpreterPoolExecutor":
            return submit(pool, function, *args, **kwargs)
        job = functools.partial(_run_in, scope.variable.get() or scope.OUTSIDE, function)
        # A worker that this starts will serve other blocks too, so it must not inherit this one.
        with scope.entered(scope.OUTSIDE):
            return submit(pool, job, *args, **kwargs)

    threading.Thread.start = start_in_scope  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit_in_scope  # type: ignore[method-assign, assignment]
