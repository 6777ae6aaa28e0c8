"""What an adapter uses to record requests and calls. This runs on the program's own threads."""

import inspect
import json
import os
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar, cast

from .._types import Effect
from . import background, scope, values
from .codec import Codec
from .errors import CallFailed, Denied, ScopeError, Stopped, Unstorable, find_stop
from .exchange import Exchange, Request
from .protocol import Attempt, Caller, Protocol
from .status import Line

T = TypeVar("T")

DEFAULT_CODEC = Codec()
# The attribute by which `step` marks a function. `functools.wraps` copies it to any wrapper.
STEP_ATTRIBUTE = "__reseal_step__"
_DATA_ADVICE = "use plain data, a dataclass or a pydantic model"


@dataclass(frozen=True)
class StepMark:
    name: str
    effect: Effect


def current() -> "Session | None":
    """The session of the enclosing `durable` or `replaying` block, or `None` outside one."""
    return scope.current_scope().session


class Session:
    """One execution of a block. Any thread and any event loop may use it.

    `request`, `call` and `call_async` may raise a `Stopped` error. Let it pass if the framework allows that. If the
    framework swallows it, the next request raises it again, and so does the block.

    The members with an underscore are for the rest of this package, and not for adapters.
    """

    def __init__(self, protocol: Protocol, name: str, *, is_replay: bool) -> None:
        self.name = name
        self.is_replay = is_replay
        self.ask: Sequence[str] = ()
        self.effects: Mapping[str, Effect] = {}
        self._protocol = protocol
        self._process_id = os.getpid()

    @property
    def stopped(self) -> Stopped | None:
        """The error that has stopped the session, if one has."""
        return self._protocol.stop

    @property
    def ignore(self) -> Sequence[str]:
        """The block's patterns for text that may differ between executions."""
        return self._protocol.ignore

    @property
    def is_inside_call(self) -> bool:
        """Whether the running code is inside one of the session's live calls."""
        return self._enclosing_call() is not None

    def effect_of(self, name: str, function: object = None, *, default: Effect = "write") -> Effect:
        """The effect that the block lists for a tool, or else that of its `function` if that is a `step`."""
        mark = getattr(function, STEP_ATTRIBUTE, None)
        if isinstance(mark, StepMark):
            default = self.effects.get(mark.name, mark.effect)
        return self.effects.get(name, default)

    @property
    def _is_inherited(self) -> bool:
        """Whether the block was opened by the process from which this one was forked."""
        return self._process_id != os.getpid()

    def _check_usable(self) -> None:
        if self._is_inherited:
            advice = "open a block with another name in this process, or use threads"
            raise ScopeError(f"the block of {self.name!r} was opened before this process was forked; {advice}")
        if self._protocol.is_closed:
            advice = "wait for its threads and tasks before you leave it"
            raise self.stopped or ScopeError(f"the block of {self.name!r} has ended; {advice}")

    def request(self, request: Request) -> Exchange:
        """Records one model request. See `Exchange`."""
        return Exchange(self._protocol, request, self._enclosing_call())

    def call(
        self,
        name: str,
        arguments: object,
        run: Callable[[Any], T],
        *,
        provider_id: str | None = None,
        effect: Effect | None = None,
        codec: Codec = DEFAULT_CODEC,
        function: object = None,
        abandon_on: tuple[type[Exception], ...] = (),
        resumed: bool = False,
    ) -> T:
        """Returns the call's sealed result, or else calls `run` and seals what it returns or raises.

        `arguments` is any value that `encode` takes. `run` is given the arguments as a person edited them, or `None` if
        nobody did. Requests and calls that it makes are recorded inside this one. A sealed exception is raised again, a
        refused call raises `Denied`, and one that a person resolved as failed raises `CallFailed`.

        `effect` applies unless the block's `effects` list the tool. `function` is the user's function behind the tool,
        if it is known: when that is a `step`, the two are recorded as one call, with the step's effect. An exception
        in `abandon_on` is the framework's control flow, so it is not sealed, and it leaves a write unknown. `resumed`
        is as in `Request`.
        """
        call = _Call(self, Caller.blocking(), name, provider_id, effect, codec, function, abandon_on)
        try:
            answer = background.run(call.start(arguments, resumed))
            if answer["outcome"] != "live":
                return cast(T, call.replay(answer))
            edited = call.edited_arguments(answer)
            try:
                with call.running(answer):
                    value = run(edited)
            except Exception as error:
                background.run(call.seal_failure(error))
                raise
            background.run(call.seal_value(value))
            return value
        except _CodecFault as fault:
            stop = background.run(self._protocol.abandon_and_stop(call.attempt, fault.stop))
            raise stop from stop.__cause__
        finally:
            call.give_up_if_open()

    async def call_async(
        self,
        name: str,
        arguments: object,
        run: Callable[[Any], Awaitable[T]],
        *,
        provider_id: str | None = None,
        effect: Effect | None = None,
        codec: Codec = DEFAULT_CODEC,
        function: object = None,
        abandon_on: tuple[type[Exception], ...] = (),
        resumed: bool = False,
    ) -> T:
        """The same as `call`, for a `run` that must be awaited."""
        call = _Call(self, Caller.awaiting(), name, provider_id, effect, codec, function, abandon_on)
        try:
            answer = await background.run_async(call.start(arguments, resumed))
            if answer["outcome"] != "live":
                return cast(T, call.replay(answer))
            edited = call.edited_arguments(answer)
            try:
                with call.running(answer):
                    value = await run(edited)
            except Exception as error:
                await background.run_async(call.seal_failure(error))
                raise
            await background.run_async(call.seal_value(value))
            return value
        except _CodecFault as fault:
            stop = await background.run_async(self._protocol.abandon_and_stop(call.attempt, fault.stop))
            raise stop from stop.__cause__
        finally:
            call.give_up_if_open()

    def stop(self, error: Stopped) -> NoReturn:
        """Stops the session for a reason of the adapter's own, such as a reply that cannot be stored."""
        raise background.run(self._protocol.stop_with(error, self._enclosing_call(), Caller.blocking()))

    async def stop_async(self, error: Stopped) -> NoReturn:
        """The same as `stop`, without blocking the event loop."""
        raise await background.run_async(self._protocol.stop_with(error, self._enclosing_call(), Caller.awaiting()))

    def _enclosing_call(self) -> Attempt | None:
        self._check_usable()
        here = scope.variable.get()
        if here is None or here.session is not self or here.call is None:
            return None
        return here.call.attempt


class _CodecFault(Exception):
    """Carries an `Unstorable` to where the caller can wait for the session to stop."""

    def __init__(self, stop: Unstorable) -> None:
        self.stop = stop


class _Call:
    """The parts of `Session.call` and `Session.call_async` that do not wait."""

    def __init__(
        self,
        session: Session,
        caller: Caller,
        name: str,
        provider_id: str | None,
        effect: Effect | None,
        codec: Codec,
        function: object,
        abandon_on: tuple[type[Exception], ...],
    ) -> None:
        # Without the function, a step with the tool's name is taken to be the tool itself.
        self._own_step: str | None = name
        mark = getattr(function, STEP_ATTRIBUTE, None)
        if isinstance(mark, StepMark):
            self._own_step = mark.name
            effect = session.effects.get(mark.name, mark.effect)
            # A gate on the step must hold even if the framework knows it by another name.
            if mark.name in session.ask and name not in session.ask:
                name = mark.name
        elif isinstance(function, StepMark):
            # The step itself is calling, so a step of the same name inside it is a recursive call.
            self._own_step = None
        self._session = session
        self._name = name
        self._codec = codec
        self._abandon_on = abandon_on
        self._optional_keys = {"provider_id": provider_id, "effect": effect}
        is_read = session.effects.get(name, effect) == "read"
        self.attempt = Attempt("read" if is_read else "write", caller, session._enclosing_call(), name)

    def start(self, arguments: object, resumed: bool) -> Coroutine[Any, Any, Line]:
        with self._converting("the arguments of {} cannot be stored", _DATA_ADVICE):
            line = {"op": "call", "name": self._name, "arguments": values.encode(arguments)}
        line |= {key: value for key, value in self._optional_keys.items() if value is not None}
        if resumed and self.attempt.parent is None:
            line["resumed"] = True
        return self._session._protocol.start(self.attempt, line)

    def replay(self, answer: Line) -> Any:
        """Returns or raises the outcome of a call that does not run."""
        if answer["outcome"] == "denied":
            raise Denied(answer["message"])
        if answer["outcome"] == "resolved":
            if answer["failed"]:
                raise CallFailed(answer["text"])
            with self._converting("the text with which {} was resolved cannot be used as its result"):
                return self._codec.from_text(answer["text"])
        with self._converting("the sealed result of {} cannot be rebuilt"):
            if not answer["failed"]:
                return self._codec.decode(answer["value"])
            error = self._codec.decode_failure(answer["value"])
        raise error

    def edited_arguments(self, answer: Line) -> Any:
        with self._converting("the edited arguments of {} cannot be read"):
            if "arguments" in answer and answer["arguments"] is None:
                raise ValueError("they are null")
            return values.decode(answer.get("arguments"))

    @contextmanager
    def running(self, answer: Line) -> Iterator[None]:
        with scope.entered(scope.Scope(self._session, scope.LiveCall(self.attempt, answer["key"], self._own_step))):
            yield

    def seal_value(self, value: object) -> Coroutine[Any, Any, None]:
        advice = _DATA_ADVICE
        if inspect.iscoroutine(value):
            value.close()
            advice = "declare the function, and any wrapper around it, with `async def`"
        if self.attempt.kind == "write":
            advice += ". The call has run, so report its result with `reseal resolve`"
        with self._converting("the result of {} cannot be stored", advice):
            data = self._codec.encode(value)
            # A result that cannot be read back would otherwise be discovered only after a crash.
            self._codec.decode(json.loads(json.dumps(data, allow_nan=False)))
        return self._seal({"value": data, "failed": False})

    def seal_failure(self, error: Exception) -> Coroutine[Any, Any, None]:
        if stop := find_stop(error):
            return self._pass_on(stop)
        if isinstance(error, self._abandon_on):
            return self._session._protocol.give_up(self.attempt)
        with self._converting("the exception that {} raised cannot be stored"):
            data = self._codec.encode_failure(error)
        return self._seal({"value": data, "failed": True})

    def give_up_if_open(self) -> None:
        """Covers cancellation and Ctrl-C, at any point."""
        if self.attempt.stage != "over" and not self._session._is_inherited:
            background.submit(self._session._protocol.give_up(self.attempt))

    def _seal(self, outcome: Line) -> Coroutine[Any, Any, None]:
        # If the tool forked, only the original process may report its result.
        if self._session._is_inherited:
            self._session._check_usable()
        return self._session._protocol.seal(self.attempt, {"op": "seal_result", **outcome})

    async def _pass_on(self, stop: Stopped) -> None:
        raise await self._session._protocol.abandon_and_stop(self.attempt, stop)

    @contextmanager
    def _converting(self, problem: str, advice: str | None = None) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            message = f"{problem.format(repr(self._name))}: {error}"
            stop = Unstorable(f"{message}; {advice}" if advice else message, self._name)
            stop.__cause__ = error
            raise _CodecFault(stop) from None
