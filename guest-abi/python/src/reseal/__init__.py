"""Make an agent crash-safe, and run, seal and verify Reseal agents.

`durable`, `replaying`, `step` and `Client` keep runs in the CLI's store, and need the `reseal` binary. The rest works
in memory, on the WebAssembly guest that this package holds.
"""

import importlib as _importlib
import typing as _typing

from ._approvals import Approval
from ._attachment import Attachment
from ._bundle import Bundle
from ._definition import Definition, define
from ._durable.blocks import durable, replaying
from ._durable.client import AsyncClient, Client
from ._durable.errors import CallFailed, Denied, Diverged, DriveError, ScopeError, Stopped, Unstorable, Waiting
from ._durable.status import FileChange, OpenCall, RunStatus, RunUsage
from ._durable.steps import idempotency_key, now, now_async, step
from ._durable.threads import bind
from ._errors import BundleError, GuestError, MissingBlocks, ResealError
from ._guest import Guest, Session
from ._replay import Divergence, Replay, replay
from ._run import Run
from ._sandbox import ABI_VERSION
from ._signers import AllowedSigners
from ._timeline import Incident, TimedStep
from ._types import Call, Context, Payload, Persona, Plane, Policy, Price, Spec, Status, Tool
from ._verify import Verdict, verify
from ._wasm_tool import WasmTool

__all__ = [
    "ABI_VERSION",
    "AllowedSigners",
    "Approval",
    "AsyncClient",
    "Attachment",
    "Bundle",
    "BundleError",
    "Call",
    "CallFailed",
    "Client",
    "Context",
    "Definition",
    "Denied",
    "Diverged",
    "Divergence",
    "DriveError",
    "FileChange",
    "Guest",
    "GuestError",
    "Incident",
    "MissingBlocks",
    "OpenCall",
    "Payload",
    "Persona",
    "Plane",
    "Policy",
    "Price",
    "Replay",
    "ResealError",
    "Run",
    "RunStatus",
    "RunUsage",
    "ScopeError",
    "Session",
    "Spec",
    "Status",
    "Stopped",
    "TimedStep",
    "Tool",
    "Unstorable",
    "Verdict",
    "Waiting",
    "WasmTool",
    "bind",
    "define",
    "durable",
    "idempotency_key",
    "now",
    "now_async",
    "replay",
    "replaying",
    "step",
    "verify",
]

# A traceback names an error by its module, and so does a run that has sealed one. Neither should hold a private name.
for _exported in map(globals().get, __all__):
    if isinstance(_exported, type) and issubclass(_exported, Exception):
        _exported.__module__ = __name__

# A type checker that saw this function would accept any misspelt name.
if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Imports an adapter when it is first used, since each needs its framework."""
        if name in ("adapter", "langchain", "openai_agents", "pydantic_ai"):
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
