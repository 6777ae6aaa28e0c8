"""`step`, which records an ordinary function, and the helpers that steps and prompts need."""

import dataclasses
import functools
import inspect
import json
import types
import typing
import uuid
from collections.abc import Callable
from datetime import date, datetime, time, tzinfo
from decimal import Decimal
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast, overload

from .._types import Effect
from . import records, values
from .blocks import check_effect
from .codec import Codec
from .errors import ScopeError
from .scope import current_scope
from .session import STEP_ATTRIBUTE, Session, StepMark

P = ParamSpec("P")
R = TypeVar("R")

_TEXT_READERS: dict[object, Callable[[str], object]] = {
    str: str,
    Decimal: Decimal,
    Path: Path,
    uuid.UUID: uuid.UUID,
    date: date.fromisoformat,
    datetime: datetime.fromisoformat,
    time: time.fromisoformat,
}


@overload
def step(function: Callable[P, R], /, *, effect: Effect = "write", name: str | None = None) -> Callable[P, R]: ...
@overload
def step(*, effect: Effect = "write", name: str | None = None) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
def step(function: Any = None, /, *, effect: Effect = "write", name: str | None = None) -> Any:
    """Records a function's calls inside a `durable` block. Outside one, the function is simply called.

    A call is identified by `name`, which is the function's by default, and by its arguments. A method's `self` or `cls`
    is not among them. The arguments and the result must be data. A `write` never runs twice, but a `read` or an
    `idempotent` step runs again if a crash interrupted it.
    """
    check_effect(effect)
    if function is None:
        return functools.partial(step, effect=effect, name=name)
    definition = _Step(function, effect, name)

    def call(*args: Any, **kwargs: Any) -> Any:
        session = definition.recording_session()
        if session is None:
            return function(*args, **kwargs)
        return definition.record(session.call, args, kwargs)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        session = definition.recording_session()
        if session is None:
            return await function(*args, **kwargs)
        return await definition.record(session.call_async, args, kwargs)

    wrapper = functools.wraps(function)(call_async if _is_async(function) else call)
    setattr(wrapper, STEP_ATTRIBUTE, definition.mark)
    return wrapper


def _is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


class _Step:
    def __init__(self, function: Callable[..., Any], effect: Effect, name: str | None) -> None:
        if isinstance(function, staticmethod | classmethod):
            raise TypeError(f"put @step below @{type(function).__name__}, directly on the function")
        if not callable(function):
            raise TypeError(f"step takes a function, not {function!r}; give options by name, as in step(effect=...)")
        name = getattr(function, "__name__", None) if name is None else name
        if not isinstance(name, str) or not name:
            raise TypeError(f"{function!r} needs a name; give one with step(function, name=...)")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{name!r} is a generator, whose body runs after its call has ended; return a list instead")
        self.mark = StepMark(name, effect)
        self._function = function
        self._codec = _StepCodec(function)
        self._signature = _signature_of(function)
        first_parameter = next(iter(self._signature.parameters), None)
        self._receiver = first_parameter if first_parameter in ("self", "cls") else None

    def recording_session(self) -> Session | None:
        """`None` outside a block, and when a framework's adapter is already recording this very call."""
        here = current_scope()
        if here.call is not None and here.call.own_step == self.mark.name:
            return None
        return here.session

    def record(self, call: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            given = self._signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{self.mark.name}(): {error}") from None
        arguments = {name: value for name, value in given.items() if name != self._receiver}

        def run(edited: Any) -> Any:
            if edited is None:
                return self._function(*args, **kwargs)
            bound = self._bind_edited(edited, given)
            return self._function(*bound.args, **bound.kwargs)

        return call(self.mark.name, arguments, run, effect=self.mark.effect, codec=self._codec, function=self.mark)

    def _bind_edited(self, edited: Any, given: dict[str, Any]) -> inspect.BoundArguments:
        """Edited arguments replace the original ones as a whole."""
        names = [name for name in self._signature.parameters if name != self._receiver]
        if not isinstance(edited, dict) or not edited.keys() <= set(names):
            raise TypeError(f"the edited arguments of {self.mark.name!r} must be an object with keys among {names}")
        bound = self._signature.bind_partial()
        bound.arguments.update(edited)
        if self._receiver in given:
            bound.arguments[self._receiver] = given[self._receiver]
        bound.apply_defaults()
        return bound


def _signature_of(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:
        # Some built-in functions, such as `time.time`, do not describe their parameters.
        return inspect.signature(lambda *args, **kwargs: None)


class _StepCodec(Codec):
    """Reads a person's text as the type that the function says it returns."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def from_text(self, text: str) -> Any:
        returned = self._return_type()
        try:
            return self._read_as(returned, text)
        except (ArithmeticError, TypeError, ValueError) as error:
            raise ValueError(f"{text!r} is not a valid {getattr(returned, '__name__', 'result')} ({error})") from error

    def _read_as(self, returned: object, text: str) -> Any:
        if returned in _TEXT_READERS:
            return _TEXT_READERS[returned](text)
        value = super().from_text(text)
        if isinstance(returned, type) and isinstance(value, dict):
            if records.is_model(returned):
                return cast(Any, returned).model_validate_json(json.dumps(values.encode(value)))
            if dataclasses.is_dataclass(returned) or records.is_named_tuple(returned):
                return returned(**value)
        return value

    def _return_type(self) -> object:
        """The annotation without any `| None`, or `None` if it cannot be evaluated."""
        try:
            returned = typing.get_type_hints(self._function).get("return")
        except (NameError, TypeError):
            return None
        if typing.get_origin(returned) in (typing.Union, types.UnionType):
            members = [member for member in typing.get_args(returned) if member is not type(None)]
            return members[0] if len(members) == 1 else None
        return returned


@step(effect="read", name="reseal.now")
def _read_clock(label: str) -> datetime:
    return datetime.now().astimezone()


@step(effect="read", name="reseal.now")
async def _read_clock_async(label: str) -> datetime:
    return datetime.now().astimezone()


def now(tz: tzinfo | None = None, *, label: str = "") -> datetime:
    """The time at which the run first reached this point, in `tz` or else in the local zone of that time.

    Use it for a date in a prompt, which would otherwise differ when the run continues on the next day. Threads or
    tasks that run side by side must each give their own `label`, or a restart may swap their times.
    """
    moment = _read_clock(label)
    return moment if tz is None else moment.astimezone(tz)


async def now_async(tz: tzinfo | None = None, *, label: str = "") -> datetime:
    """The same as `now`, without blocking the event loop."""
    moment = await _read_clock_async(label)
    return moment if tz is None else moment.astimezone(tz)


def idempotency_key() -> str:
    """The key of the running tool or step, which is the same on every attempt at that call.

    Pass it to a service that accepts one. Outside a block a call has only one attempt, so the key is random.
    """
    here = current_scope()
    if here.session is None:
        return uuid.uuid4().hex
    if here.call is None:
        raise ScopeError("only a call has an idempotency key; ask for it inside a tool or a step")
    return here.call.key
