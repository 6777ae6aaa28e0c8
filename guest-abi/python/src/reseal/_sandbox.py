"""Runs a WebAssembly module that is not trusted: no imports, and caps on fuel and memory."""

import mmap
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import wasmtime

from ._errors import CapReached, EngineError, GuestError

if sys.platform != "win32":
    import resource

ABI_VERSION = 1
_FUEL_PER_BYTE = 10_000
_TABLE_ELEMENTS_MAX = 1 << 16
_U32 = 0xFFFF_FFFF
# Under a limit on address space, a memory reserves this much beyond its size. Growing past that moves it.
_LIMITED_HEADROOM_BYTES = 16 << 20
# One page of wasm.
_LIMITED_GUARD_BYTES = 64 << 10


def _address_space_is_limited() -> bool:
    return sys.platform != "win32" and resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY


def system_may_refuse(size: int) -> bool:
    """Whether `ulimit -v` leaves no room for a memory of `size` bytes.

    wasmtime does not say when the system refuses a `memory.grow`. The module just sees it fail.
    """
    if not _address_space_is_limited():
        return False
    try:
        mmap.mmap(-1, size).close()
    except OSError:
        return True
    return False


def _engine() -> wasmtime.Engine:
    config = wasmtime.Config()
    config.consume_fuel = True
    # A wasm tool must give the same bytes on every machine.
    config.cranelift_nan_canonicalization = True
    config.wasm_relaxed_simd = False
    if _address_space_is_limited():
        # By default each memory reserves over 4 GiB of addresses, which saves bounds checks. `ulimit -v` counts those.
        config.memory_reservation = 0
        config.memory_reservation_for_growth = _LIMITED_HEADROOM_BYTES
        config.memory_guard_size = _LIMITED_GUARD_BYTES
        # Each thread of the compiler would reserve a stack and a heap of its own.
        config.parallel_compilation = False
    return wasmtime.Engine(config)


def _pass_on_system_refusal(error: Exception) -> None:
    """Raises `EngineError` if it was the operating system that refused. wasmtime gives only text to go by."""
    cause = _cause(error)
    if "(os error " in cause or cause.startswith("out of memory"):
        raise EngineError(cause) from None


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
        self.fuel, self.memory_bytes = fuel, memory_bytes
        self._engine = _engine()
        try:
            # Validating first refuses the text format, which the constructor would take.
            wasmtime.Module.validate(self._engine, wasm)
            self._module = wasmtime.Module(self._engine, wasm)
        except wasmtime.WasmtimeError as error:
            _pass_on_system_refusal(error)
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
            raise CapReached(f"cannot hold a request of {len(request)} bytes under its memory cap")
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
            raise self._explain(error, fuel) from None

    def _explain(self, error: Exception, fuel: int) -> GuestError:
        """Tells a module's own trap from a cap that it reached. Raises `EngineError` if the system is to blame."""
        _pass_on_system_refusal(error)
        code = error.trap_code if isinstance(error, wasmtime.Trap) else None
        if code == wasmtime.TrapCode.OUT_OF_FUEL:
            return CapReached(f"ran out of fuel ({fuel} units)")
        cap = self._module.memory_bytes
        # A module that is refused memory can only trap, and Rust's then traps this way.
        if code == wasmtime.TrapCode.UNREACHABLE and system_may_refuse(cap):
            raise EngineError(f"there is no room for a memory of {cap} bytes") from None
        why = f"trapped: {_cause(error)} (its memory cap is {cap} bytes)"
        # With no imports, only the limits on memory and tables can stop a module without a trap.
        return CapReached(why) if code in (None, wasmtime.TrapCode.STACK_OVERFLOW) else GuestError(why)
