"""The errors of a durable block. All can be pickled, so they can cross a process pool or a task queue."""

from typing import Any

from .._errors import ResealError
from .status import RunStatus


class DurableError(ResealError):
    """The base of the errors below."""

    def __reduce__(self) -> tuple[Any, ...]:
        # The default would call the constructor with the message alone.
        return _unpickle, (type(self), self.args), self.__dict__


def _unpickle(cls: type[DurableError], args: tuple[Any, ...]) -> DurableError:
    error = cls.__new__(cls)
    error.args = args
    return error


class Stopped(DurableError):
    """The program cannot continue in this block. The block raises it even if code inside has caught or wrapped it."""


class Waiting(Stopped):
    """The run needs a person. Run the program again once they have decided."""

    def __init__(self, message: str, status: RunStatus) -> None:
        super().__init__("waiting", message)
        self.status = status


class Diverged(Stopped):
    """The program asked for something other than what is sealed at `step`."""

    def __init__(self, message: str, step: int, field: str, diff: str) -> None:
        super().__init__("diverged", message if diff in message else f"{message}\n{diff}")
        self.step = step
        self.field = field
        self.diff = diff


class Unstorable(Stopped):
    """A value cannot be stored as data, or cannot be rebuilt from it. `tool` names the tool or step, if it is known."""

    def __init__(self, message: str, tool: str | None = None) -> None:
        super().__init__("unstorable", message)
        self.tool = tool


class DriveError(Stopped):
    """`reseal drive` refused a request, or could not be reached. `kind` is one of the CLI's kinds, or `drive`."""


class ScopeError(Stopped):
    """Code ran where its block cannot record it: in an unrelated thread, in a forked process, or after the block."""

    def __init__(self, message: str) -> None:
        super().__init__("scope", message)


class Denied(DurableError):
    """A person, or the run's mode, refused the call. It did not run, and the program may continue."""

    def __init__(self, message: str) -> None:
        super().__init__("denied", message)
        self.message = message


class CallFailed(DurableError):
    """A person resolved an unknown call as failed. The message is theirs."""

    def __init__(self, message: str) -> None:
        super().__init__("failed", message)
        self.message = message


def find_stop(error: BaseException) -> Stopped | None:
    """The stop that `error` is or wraps, as a cause or as a member of a group."""
    pending = [error]
    seen = set()
    while pending:
        candidate = pending.pop()
        if isinstance(candidate, Stopped):
            return candidate
        if id(candidate) in seen:
            continue
        seen.add(id(candidate))
        if isinstance(candidate, BaseExceptionGroup):
            pending.extend(candidate.exceptions)
        if candidate.__cause__ is not None:
            pending.append(candidate.__cause__)
    return None
