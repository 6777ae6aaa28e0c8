"""Pure tools that travel in a bundle as WebAssembly modules."""

from ._errors import GuestError
from ._sandbox import Instance, Module


class WasmTool(Module):
    """A compiled wasm tool. Each call gets a fresh instance, so it depends on its arguments alone."""

    _entry, _entry_signature = "reseal_tool", "->i64"

    def run(self, arguments: str) -> tuple[bytes, bool]:
        """Gives the result, and whether it is an error. A trap or a passed cap raises `GuestError`."""
        request = arguments.encode()
        answer = Instance(self).exchange(request, given_bytes=len(request))
        if answer[:1] not in (b"\0", b"\1"):
            raise GuestError("gave a tool result that starts with neither 0 nor 1")
        return answer[1:], answer[0] == 1
