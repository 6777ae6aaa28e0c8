"""Pure tools that travel in a bundle as WebAssembly modules."""

from typing import NamedTuple

from ._errors import CapReached, GuestError
from ._sandbox import Instance, Module

_STATUS_DONE, _STATUS_FAILED = b"\0", b"\1"
# The ABI fixes these words, so that every host seals the same ones.
_TRAPPED = b"the tool trapped"
_MALFORMED = b"the tool gave a malformed answer"


class WasmTool(Module):
    """A compiled wasm tool. Each call gets a fresh instance, so it depends on its arguments alone."""

    _entry, _entry_signature = "reseal_tool", "->i64"

    def run(self, arguments: str) -> tuple[bytes, bool]:
        """Gives the result, and whether it is an error. A trap or a passed cap raises `GuestError`."""
        request = arguments.encode()
        answer = Instance(self).exchange(request, given_bytes=len(request))
        if answer[:1] not in (_STATUS_DONE, _STATUS_FAILED):
            raise GuestError("gave a tool result that starts with neither 0 nor 1")
        return answer[1:], answer[:1] == _STATUS_FAILED


class Outcome(NamedTuple):
    """What a host seals for a call: `content` and `error`, or only `size` if that is past `result_bytes`."""

    content: bytes
    error: bool
    size: int


def outcome_of(tool: WasmTool, arguments: str) -> Outcome:
    """Runs a call as the ABI lays down, where a trap is a result too.

    Raises `CapReached` at a cap, and any other `GuestError` for a module that cannot even start.
    """
    request = arguments.encode()
    instance = Instance(tool)
    try:
        answer = instance.exchange(request, given_bytes=len(request))
    except CapReached:
        raise
    except GuestError:
        return Outcome(_TRAPPED, True, len(_TRAPPED))
    status, content = answer[:1], answer[1:]
    if status not in (_STATUS_DONE, _STATUS_FAILED):
        return Outcome(_MALFORMED, True, len(content))
    return Outcome(content, status == _STATUS_FAILED, len(content))
