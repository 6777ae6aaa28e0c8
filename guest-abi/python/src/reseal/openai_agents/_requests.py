"""Describes a model request as data that is equal in equal runs and holds no credentials."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from agents import Agent, AgentOutputSchemaBase, FunctionTool, Handoff, ModelSettings, RunConfig, Tool
from agents.models import get_default_model
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from ..adapter import Request, without_credentials
from ._resuming import is_resumed

# These settings say how a request travels, and not what it asks. Headers and queries often hold keys.
_TRANSPORT_SETTINGS = frozenset({"extra_headers", "extra_query", "retry", "timeout"})

# The attributes of a tool that only the SDK reads.
_LOCAL_TOOL_ATTRIBUTES = frozenset(
    {
        "custom_data_extractor",
        "editor",
        "executor",
        "needs_approval",
        "on_approval",
        "on_approval_request",
        "on_invoke_tool",
    }
)


def describe_request(
    agent: Agent[Any],
    run_config: RunConfig,
    *,
    system_instructions: str | None,
    input: str | list[Any],
    model_settings: ModelSettings,
    tools: list[Tool],
    output_schema: AgentOutputSchemaBase | None,
    handoffs: list[Handoff[Any, Any]],
    previous_response_id: str | None,
    conversation_id: str | None,
    prompt: Mapping[str, Any] | None,
    stream: bool,
) -> Request:
    """Builds the request that Reseal compares with the sealed one."""
    messages = [{"role": "user", "content": input}] if isinstance(input, str) else as_json(input)

    # The SDK's final settings have a random cache key, and defaults that it reads from the provider's client. A replay
    # may have no client, so only the settings that the program chose are compared.
    settings = _describe_settings(agent.model_settings.resolve(run_config.model_settings))
    if "tool_choice" in settings:
        settings["tool_choice"] = as_json(model_settings.tool_choice)

    fields = {
        "model": _model_name(agent, run_config),
        "instructions": system_instructions,
        "settings": settings,
        "tools": [_describe_tool(tool) for tool in tools],
        "handoffs": [_describe_handoff(handoff) for handoff in handoffs],
        "output_schema": _describe_output(output_schema),
        "previous_response_id": previous_response_id,
        "conversation_id": conversation_id,
        "prompt": as_json(prompt),
        "stream": stream,
    }
    return Request(
        messages=messages, fields=fields, input=_user_text(messages), follows=previous_response_id, resumed=is_resumed()
    )


def as_json(value: Any) -> Any:
    """Copies the SDK's mixture of dictionaries and models as plain JSON values."""
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
    if isinstance(value, Mapping):
        return {key: as_json(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(member) for member in value]
    # What is left may be a client or a callback in `extra_args`. Its `repr` could hold an address or a key.
    return to_jsonable_python(value, bytes_mode="base64", fallback=lambda unknown: f"<{type(unknown).__name__}>")


def _model_name(agent: Agent[Any], run_config: RunConfig) -> str:
    model = run_config.model if run_config.model is not None else agent.model
    if model is None:
        return get_default_model()
    name = getattr(model, "model", model)
    return name if isinstance(name, str) else type(model).__name__


def _describe_settings(settings: ModelSettings) -> Any:
    return without_credentials(_attributes(settings, leave_out=_TRANSPORT_SETTINGS))


def _describe_tool(tool: Tool) -> Any:
    if isinstance(tool, FunctionTool):
        return {
            "name": tool.qualified_name,
            "description": tool.description,
            "parameters": tool.params_json_schema,
            "output_schema": tool.output_json_schema,
        }
    return without_credentials({"name": tool.name, **_attributes(tool, leave_out=_LOCAL_TOOL_ATTRIBUTES)})


def _attributes(instance: Any, *, leave_out: frozenset[str]) -> dict[str, Any]:
    """Lists a dataclass's attributes. Unset ones are left out, so that a new option in the SDK changes no request."""
    names = [field.name for field in dataclasses.fields(instance) if field.name not in leave_out]
    return {name: as_json(getattr(instance, name)) for name in names if getattr(instance, name) is not None}


def _describe_handoff(handoff: Handoff[Any, Any]) -> dict[str, Any]:
    return {
        "name": handoff.tool_name,
        "description": handoff.tool_description,
        "parameters": handoff.input_json_schema,
    }


def _describe_output(schema: AgentOutputSchemaBase | None) -> dict[str, Any] | None:
    if schema is None or schema.is_plain_text():
        return None
    return schema.json_schema()


def _user_text(messages: list[Any]) -> str | None:
    """Returns the text of the last message, if the user wrote it."""
    if not messages or messages[-1].get("role") != "user":
        return None
    content = messages[-1].get("content", "")
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if "text" in part)
