"""Records what capabilities do through Pydantic AI's own dispatch: `@durable_operation` methods and workspace calls."""

from collections.abc import Awaitable, Callable
from typing import Any

from pydantic_ai import ModelRequest, ModelResponse
from pydantic_ai.durable_exec import (
    CapabilityOperationId,
    DurableOperationId,
    JournalCallableOperationBackend,
    ModelRequestContextProjection,
    RoleBasedOperationConfig,
    WorkspaceCall,
)

from ..adapter import Effect, Json, current
from ._history import describe_messages
from ._requests import as_json, describe_settings

# `ensure` finds or creates the workspace, and doing so twice is harmless.
_WORKSPACE_READS = frozenset({"ensure", "exists", "list_dir", "read_bytes", "realpath", "stat"})


class OperationBackend(JournalCallableOperationBackend[None]):
    """Makes each operation a call, named `CAPABILITY_ID.OPERATION` or `workspace.METHOD`."""

    def __init__(self) -> None:
        config = RoleBasedOperationConfig(model=None, event=None, capability=None, tool=None)
        super().__init__(agent_name="agent", config=config)

    async def execute(
        self,
        *,
        operation_id: DurableOperationId,
        name: str,
        body: Callable[[], Awaitable[object]],
        cache_key: tuple[object, ...],
        config: None,
    ) -> object:
        session = current()
        if session is None:
            return await body()
        assert isinstance(operation_id, CapabilityOperationId), "models and tools do not use this backend"
        effect: Effect | None = None
        match cache_key:
            case (WorkspaceCall() as call, *_):
                call_name = f"workspace.{call.method}"
                # A command's environment often holds credentials.
                arguments = {key: value for key, value in as_json(call).items() if value and key != "env"}
                effect = "read" if call.method in _WORKSPACE_READS else None
            case (_, dict() as given, *_):
                call_name = f"{operation_id.capability_id}.{operation_id.operation}"
                arguments = _describe(given)
            case _:
                raise TypeError(f"the operation {name!r} has an unknown form; upgrade the reseal package")

        async def run(edited: Json) -> object:
            if edited is not None:
                raise ValueError(f"{call_name!r} did not run, because its arguments cannot be edited")
            return await body()

        return await session.call_async(call_name, arguments, run, effect=effect)


def _describe(argument: Any) -> Json:
    """An operation may be given messages or a whole request, whose times and ids differ in every execution."""
    match argument:
        case ModelRequest() | ModelResponse():
            return describe_messages([argument])[0]
        case ModelRequestContextProjection():
            settings = describe_settings(argument.model_settings or {})
            return {"messages": describe_messages(argument.messages), "settings": settings}
        case list() | tuple():
            return [_describe(item) for item in argument]
        case dict():
            return {str(key): _describe(item) for key, item in argument.items()}
        case _:
            return as_json(argument)
