"""`durable` and `replaying`, the blocks inside which requests and calls are recorded or replayed."""

import math
import os
import re
from collections.abc import Coroutine, Iterable, Mapping
from decimal import Decimal
from typing import Any, Literal, get_args

from .._types import Effect
from . import background, scope
from .child import Target
from .errors import ScopeError, Stopped
from .protocol import Caller, Protocol
from .session import Session
from .status import Line
from .threads import carry_scope_into_threads

Store = str | os.PathLike[str] | None
Amount = int | float | Decimal


def durable(
    name: str,
    *,
    store: Store = None,
    mode: Literal["chat", "task", "auto"] | None = None,
    limits: Mapping[str, Amount] | None = None,
    price: Mapping[str, Amount] | None = None,
    erasable: bool | None = None,
    wait: bool = False,
    patience: float | None = None,
    ask: str | Iterable[str] = (),
    effects: Mapping[str, Effect] | None = None,
    ignore: str | Iterable[str] = (),
) -> "Block":
    """Records the model requests and calls inside a `with` or `async with` block, as the run `name`.

    When the block runs again, what is already sealed is answered from the store, and the rest goes live. It raises
    `Waiting` if the run needs a person, and `Diverged` if the program asks for something else than it did before.

    Args:
        name: The run's name.
        store: A folder or a `postgres://` URL. The default is `RESEAL_STORE`, or else `.reseal/`.
        mode: Which calls need approval. The default is `RESEAL_MODE`, or else the run's own, or else `auto`.
        limits: Budgets, written as in an agent file, such as `{"model_calls_per_episode": 20}`.
        price: The price of a million tokens, such as `{"input": 2.5, "output": 10}`. It may also have
            `cache_read` and `cache_write`, without which cached tokens cost as much as other input.
        erasable: Whether to salt stored content, so that it cannot be guessed once it is erased.
        wait: Whether to wait for a person's decision, instead of raising `Waiting`.
        patience: How many seconds a new step waits for other threads to ask for the sealed steps. The default is 2.
        ask: The tools and steps that always need approval.
        effects: The effect of each tool or step. One that is not listed is a write.
        ignore: Regular expressions, in Rust's syntax, for text in model requests that may differ between executions.
    """
    if not isinstance(name, str):
        raise TypeError(f"a run's name must be a string, not {type(name).__name__}; convert it with str()")
    if effects is not None and not isinstance(effects, Mapping):
        raise TypeError('effects must map names to effects, such as {"stock": "read"}')
    _strings("effects", effects or ())
    for effect in (effects or {}).values():
        check_effect(effect)
    for option, flag in {"wait": wait, "erasable": erasable}.items():
        if not isinstance(flag, bool | None):
            raise TypeError(f"{option} must be True or False, but it is {flag!r}")
    options = {
        "mode": mode,
        "limits": _amounts("limits", limits),
        "price": _amounts("price", price),
        "erasable": erasable,
        "wait": wait,
        "patience": patience,
        "ask": _strings("ask", ask),
        "effects": dict(effects or {}),
        "ignore": _strings("ignore", ignore),
    }
    given = {key: value for key, value in options.items() if value is not None}
    return Block(name, store, {"op": "open", "run": name, **given})


def replaying(ref: str | os.PathLike[str], *, store: Store = None, ignore: str | Iterable[str] = ()) -> "Block":
    """Answers every request and call inside the block from a bundle file or a stored run. Nothing runs, or is stored.

    The block raises `Diverged` if the program asks for something else, or ends before the recording does. A `durable`
    block inside it joins the replay, so a test can call the program unchanged.
    """
    text = os.fspath(ref)
    path = re.sub(r"@\d+$", "", text)
    is_file = not isinstance(ref, str) or os.sep in path or os.path.isfile(path)
    opening = {"op": "open", "replay": os.path.abspath(text) if is_file else text, "ignore": _strings("ignore", ignore)}
    return Block(text, store, opening)


def check_effect(effect: object) -> None:
    if effect not in get_args(Effect):
        raise ValueError(f'{effect!r} is not an effect; use "read", "idempotent" or "write"')


def _strings(option: str, given: str | Iterable[str]) -> list[str]:
    """A bare string is one item. Read as an iterable, `ask="pay"` would gate three letters and no tool."""
    items = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    for item in items:
        if not isinstance(item, str):
            raise TypeError(f"{option} takes strings, but it was given {item!r}")
    return items


def _amounts(option: str, given: Mapping[str, Amount] | None) -> dict[str, int | float] | None:
    if given is None:
        return None
    if not isinstance(given, Mapping):
        raise TypeError(f"{option} must map names to numbers, but it is {given!r}")
    for key, amount in given.items():
        if not isinstance(amount, Amount) or not math.isfinite(amount):
            raise TypeError(f"{option} must map names to finite numbers, but {key!r} is {amount!r}")
    return {key: float(amount) if isinstance(amount, Decimal) else amount for key, amount in given.items()}


class Block:
    """A context manager, for `with` or `async with`. It can be entered again once it has been left."""

    def __init__(self, name: str, store: Store, opening: Line) -> None:
        self._name = name
        self._store = store
        self._opening = opening
        self._session: Session | None = None
        self._has_joined_replay = False
        self._outer_scope: scope.Scope | None = None

    def __enter__(self) -> None:
        opening = self._open()
        try:
            background.run(opening)
        except BaseException:
            self._discard()
            raise
        self._enter_scope()

    async def __aenter__(self) -> None:
        opening = self._open()
        try:
            await background.run_async(opening)
        except BaseException:
            self._discard()
            raise
        self._enter_scope()

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        _raise_stop(background.run(self._close(error, Caller.blocking())), error)

    async def __aexit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        _raise_stop(await background.run_async(self._close(error, Caller.awaiting())), error)

    def _open(self) -> Coroutine[Any, Any, None]:
        if self._session is not None:
            raise ScopeError(f"this block of {self._name!r} is already open; call durable() again for another")
        self._outer_scope = scope.variable.get()
        outer = self._outer_scope.session if self._outer_scope else None
        is_replay = "replay" in self._opening
        if outer is not None and outer.is_replay and not is_replay:
            # Even a replay that cannot be joined must not let the program go live.
            outer._check_usable()
            self._session = outer
            self._has_joined_replay = True
            return outer._protocol.ignore_too(self._opening["ignore"])
        if outer in scope.open_sessions and outer.name == self._name and not is_replay:
            raise ScopeError(f"a block of {self._name!r} is already open around this one; remove one, or rename it")
        self._has_joined_replay = False
        self._session = Session(Protocol(Target.of(self._store), self._opening), self._name, is_replay=is_replay)
        return self._session._protocol.open()

    def _discard(self) -> None:
        """The caller may have been cancelled while the session was being opened."""
        session = self._take_session()
        if not self._has_joined_replay:
            background.submit(session._protocol.close(Caller.blocking(), completed=False, lets_writes_finish=False))

    def _enter_scope(self) -> None:
        assert self._session is not None, "the block is open"
        # An adapter chooses among a tool's names by these, so a replay uses those of its recording.
        options = self._session._protocol.opened | self._opening
        self._session.ask = options["ask"]
        self._session.effects = options["effects"]
        if not self._has_joined_replay:
            carry_scope_into_threads()
            scope.open_sessions.add(self._session)
            scope.variable.set(scope.Scope(self._session))

    def _close(self, error: BaseException | None, caller: Caller) -> Coroutine[Any, Any, Stopped | None]:
        session = self._take_session()
        if self._has_joined_replay:
            return _ready(session.stopped)
        scope.open_sessions.discard(session)
        scope.variable.set(self._outer_scope)
        if session._is_inherited:
            return _ready(None)
        return session._protocol.close(caller, completed=error is None, lets_writes_finish=not _is_interruption(error))

    def _take_session(self) -> Session:
        session = self._session
        assert session is not None, "the block is open"
        self._session = None
        return session


async def _ready(stop: Stopped | None) -> Stopped | None:
    return stop


def _is_interruption(error: BaseException | None) -> bool:
    """Whether the block is being left because of Ctrl-C, `sys.exit` or a cancellation."""
    return error is not None and not isinstance(error, Exception)


def _raise_stop(stop: Stopped | None, error: BaseException | None) -> None:
    """Raises the session's stop as itself, whatever the code in the block made of it."""
    if stop is not None and stop is not error and not _is_interruption(error):
        raise stop
