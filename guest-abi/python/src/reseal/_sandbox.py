"""Runs a WebAssembly module that is not trusted: no imports, and caps on fuel and memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import wasmtime

from ._errors import GuestError

ABI_VERSION = 1
_FUEL_PER_BYTE = 10_000
_TABLE_ELEMENTS_MAX = 1 << 16
_U32 = 0xFFFF_FFFF


def _cause(error: Exception) -> str:
    """The last line of wasmtime's message, without the backtrace before it."""
    return str(error).strip().rpartition("\n")[2].strip()


def _signature(kind: object) -> str | None:
    if not isinstance(kind, wasmtime.FuncType):
        return None
    return f"{','.join(map(str, kind.params))}->{','.join(map(str, kind.results))}"


class Module:
    """A compiled module, and the caps that it runs under.

    Each call gets `fuel`, and more in proportion to the bytes that the module has been given.
    """

    _entry: ClassVar[str]
    _entry_signature: ClassVar[str]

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
        signatures = {"reseal_abi": "->i32", "reseal_buffer": "i32->i32", self._entry: self._entry_signature}
        for name, signature in signatures.items():
            if _signature(exports.get(name)) != signature:
                raise GuestError(f"does not export the function {name} ({signature})")


class Instance:
    """One instance of a module, which answers requests through its buffer."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._store = wasmtime.Store(module._engine)
        self._store.set_limits(memory_size=module.memory_bytes, table_elements=_TABLE_ELEMENTS_MAX, memories=1)
        with self._fuelled(0):
            exports = wasmtime.Instance(self._store, module._module, []).exports(self._store)
            self._exports: dict[str, Any] = dict(exports)
            version = self._exports["reseal_abi"](self._store)
        if version != ABI_VERSION:
            raise GuestError(f"speaks ABI version {version}, and this package speaks {ABI_VERSION}")

    def exchange(self, request: bytes, *arguments: int, given_bytes: int) -> bytes:
        """Calls the module's entry on `request`, with fuel for the `given_bytes` that it may work on."""
        if len(request) > min(self._module.memory_bytes, _U32 >> 1):
            raise GuestError(f"cannot hold a request of {len(request)} bytes under its memory cap")
        memory: wasmtime.Memory = self._exports["memory"]
        with self._fuelled(given_bytes):
            address = self._exports["reseal_buffer"](self._store, len(request)) & _U32
            self._check_span(address, len(request))
            if request:
                memory.write(self._store, request, address)
            packed = self._exports[self._module._entry](self._store, *arguments)
        address, length = packed >> 32 & _U32, packed & _U32
        self._check_span(address, length)
        return bytes(memory.read(self._store, address, address + length))

    def _check_span(self, address: int, length: int) -> None:
        size = self._exports["memory"].data_len(self._store)
        if address + length > size:
            raise GuestError(f"returned a wild pointer: {length} bytes at {address}, in a memory of {size}")

    @contextmanager
    def _fuelled(self, given_bytes: int) -> Iterator[None]:
        fuel = self._module.fuel + _FUEL_PER_BYTE * given_bytes
        self._store.set_fuel(fuel)
        try:
            yield
        except (wasmtime.Trap, wasmtime.WasmtimeError) as error:
            if self._store.get_fuel() == 0:
                raise GuestError(f"ran out of fuel ({fuel} units)") from None
            # A guest that is refused memory can only trap, so name the cap with every trap.
            cap = self._module.memory_bytes
            raise GuestError(f"trapped: {_cause(error)} (its memory cap is {cap} bytes)") from None
