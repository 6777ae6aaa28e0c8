"""Run, seal and verify Reseal agents. Every rule is in the WebAssembly guest that this package holds."""

from ._bundle import Bundle
from ._definition import Definition, define
from ._errors import BundleError, GuestError, MissingBlocks, ResealError
from ._guest import Guest, Session
from ._replay import Divergence, Replay, replay
from ._run import Run
from ._sandbox import ABI_VERSION
from ._types import Call, Context, Payload, Persona, Plane, Policy, Price, Spec, Status, Tool
from ._verify import Verdict, verify
from ._wasm_tool import WasmTool

__all__ = [
    "ABI_VERSION",
    "Bundle",
    "BundleError",
    "Call",
    "Context",
    "Definition",
    "Divergence",
    "Guest",
    "GuestError",
    "MissingBlocks",
    "Payload",
    "Persona",
    "Plane",
    "Policy",
    "Price",
    "Replay",
    "ResealError",
    "Run",
    "Session",
    "Spec",
    "Status",
    "Tool",
    "Verdict",
    "WasmTool",
    "define",
    "replay",
    "verify",
]
