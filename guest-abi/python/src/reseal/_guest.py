"""The WebAssembly boundary. Nothing that a guest does or returns is taken on trust."""

import base64
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from typing import Any

import wasmtime

from ._errors import GuestError, MissingBlocks, ResealError
from ._types import Blocks, Cid, Payload

ABI_VERSION = 1
_JSON_FORMAT = 1
_FUEL_PER_BYTE = 10_000
_TABLE_ELEMENTS_MAX = 100_000
_U32 = 0xFFFF_FFFF
_SIGNATURES = {"reseal_abi": "->i32", "reseal_buffer": "i32->i32", "reseal_call": "i32->i64"}


def _cause(error: Exception) -> str:
    """The last line of wasmtime's message, without the backtrace before it."""
    return str(error).strip().rpartition("\n")[2].strip()


def _signature(kind: object) -> str | None:
    if not isinstance(kind, wasmtime.FuncType):
        return None
    return f"{','.join(map(str, kind.params))}->{','.join(map(str, kind.results))}"


class Guest:
    """A compiled guest, and the caps that it runs under.

    Each call gets `fuel`, and more in proportion to the blocks that the guest has been given.
    """

    def __init__(self, wasm: bytes, *, fuel: int = 2_000_000_000, memory_bytes: int = 1 << 30) -> None:
        config = wasmtime.Config()
        config.consume_fuel = True
        self.fuel, self.memory_bytes = fuel, memory_bytes
        self._engine = wasmtime.Engine(config)
        try:
            # Validating first refuses the text format, which the constructor would take.
            wasmtime.Module.validate(self._engine, wasm)
            self._module = wasmtime.Module(self._engine, wasm)
        except wasmtime.WasmtimeError as error:
            raise GuestError(f"is not a WebAssembly module: {_cause(error)}") from None
        if imports := [f"{item.module}.{item.name}" for item in self._module.imports]:
            raise GuestError(f"imports {', '.join(imports)}, and may import nothing")
        exports = {item.name: item.type for item in self._module.exports}
        if not isinstance(exports.get("memory"), wasmtime.MemoryType):
            raise GuestError("does not export its memory")
        for name, signature in _SIGNATURES.items():
            if _signature(exports.get(name)) != signature:
                raise GuestError(f"does not export the function {name} ({signature})")

    @staticmethod
    @cache
    def stock() -> "Guest":
        """The guest inside this package, compiled once for the process."""
        return Guest(files(__package__).joinpath("guest.wasm").read_bytes())


@contextmanager
def reading_answer() -> Iterator[None]:
    """Blames the guest for an answer that lacks the shape which the ABI promises."""
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise GuestError(f"gave an answer that the ABI does not allow ({error!r})") from None


def to_wire(cid: Cid, block: bytes) -> dict[str, str]:
    return {"cid": cid, "bytes": base64.b64encode(block).decode()}


def from_wire(blocks: Iterable[Mapping[str, str]]) -> Blocks:
    with reading_answer():
        return {str(block["cid"]): base64.b64decode(block["bytes"], validate=True) for block in blocks}


class Session:
    """One instance of a guest, which is given the blocks that it asks for from `blocks`.

    After a `GuestError` its state is in doubt, so it takes no more calls.
    """

    def __init__(self, blocks: Blocks, guest: Guest | None = None) -> None:
        self.blocks = blocks
        self._guest = guest or Guest.stock()
        self._failed = False
        # A guest may keep a block and work on it in a later call, so the allowance never shrinks.
        self._largest_op_bytes = 0
        self._store = wasmtime.Store(self._guest._engine)
        self._store.set_limits(memory_size=self._guest.memory_bytes, table_elements=_TABLE_ELEMENTS_MAX, memories=1)
        with self._fuelled():
            exports = wasmtime.Instance(self._store, self._guest._module, []).exports(self._store)
            self._exports: dict[str, Any] = {name: exports[name] for name in ["memory", *_SIGNATURES]}
            version = self._exports["reseal_abi"](self._store)
        if version != ABI_VERSION:
            raise GuestError(f"speaks ABI version {version}, and this package speaks {ABI_VERSION}")

    def call(self, op: str, argument: object = None, *, supply: Iterable[Cid] = ()) -> Any:
        """Runs one op of the ABI, and returns what its answer holds.

        `supply` names blocks to send unasked, which saves round trips.
        """
        if self._failed:
            raise GuestError("failed earlier in this session; start another")
        try:
            return self._converse(op if argument is None else {op: argument}, list(supply))
        except GuestError:
            self._failed = True
            raise

    def put(self, content: bytes, salt: bytes | None = None) -> Payload:
        """Adds a payload to the blocks."""
        encoded = {"content": base64.b64encode(content).decode(), "salt": salt and base64.b64encode(salt).decode()}
        answer = self.call("put", encoded)
        with reading_answer():
            payload = Payload(*answer)
            self.blocks[payload.cid] = (salt or b"") + content
        return payload

    def _converse(self, op: object, wanted: list[Cid]) -> Any:
        sent: set[Cid] = set()
        op_bytes = 0
        while True:
            if missing := [cid for cid in wanted if cid not in self.blocks]:
                raise MissingBlocks(missing)
            sent.update(wanted)
            request = json.dumps({"op": op, "blocks": [to_wire(cid, self.blocks[cid]) for cid in wanted]}).encode()
            op_bytes += len(request)
            self._largest_op_bytes = max(self._largest_op_bytes, op_bytes)
            encoded = self._exchange(request)
            with reading_answer():
                response = json.loads(encoded)
                if "error" in response:
                    raise ResealError(str(response["error"]["kind"]), str(response["error"]["message"]))
                if "ok" in response:
                    (answer,) = [None] if response["ok"] == "done" else response["ok"].values()
                    return answer
                wanted = [cid for cid in dict.fromkeys(map(str, response["need"])) if cid not in sent]
            if not wanted:
                raise GuestError("keeps asking for blocks that it was given")

    def _exchange(self, request: bytes) -> bytes:
        if len(request) > min(self._guest.memory_bytes, _U32 >> 1):
            raise GuestError(f"cannot hold a request of {len(request)} bytes under its memory cap")
        memory: wasmtime.Memory = self._exports["memory"]
        with self._fuelled():
            address = self._exports["reseal_buffer"](self._store, len(request)) & _U32
            self._check_span(address, len(request))
            memory.write(self._store, request, address)
            packed = self._exports["reseal_call"](self._store, _JSON_FORMAT)
        address, length = packed >> 32 & _U32, packed & _U32
        self._check_span(address, length)
        return bytes(memory.read(self._store, address, address + length))

    def _check_span(self, address: int, length: int) -> None:
        size = self._exports["memory"].data_len(self._store)
        if address + length > size:
            raise GuestError(f"returned a wild pointer: {length} bytes at {address}, in a memory of {size}")

    @contextmanager
    def _fuelled(self) -> Iterator[None]:
        fuel = self._guest.fuel + _FUEL_PER_BYTE * self._largest_op_bytes
        self._store.set_fuel(fuel)
        try:
            yield
        except (wasmtime.Trap, wasmtime.WasmtimeError) as error:
            if self._store.get_fuel() == 0:
                raise GuestError(f"ran out of fuel ({fuel} units)") from None
            # A guest that is refused memory can only trap, so name the cap with every trap.
            raise GuestError(f"trapped: {_cause(error)} (its memory cap is {self._guest.memory_bytes} bytes)") from None
