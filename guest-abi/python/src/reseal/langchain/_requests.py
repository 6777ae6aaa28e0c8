"""Describes a model request in a form that is the same each time the program runs."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain.agents.structured_output import AutoStrategy, ProviderStrategy, ToolStrategy
from langchain_core.messages import AIMessage, BaseMessage, ChatMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from ..adapter import Json, Request, encode
from ._settings import as_json, describe_settings, model_fields

_ROLES = {SystemMessage: "system", HumanMessage: "user", AIMessage: "assistant", ToolMessage: "tool"}
# LangChain gives a content block a random id with this prefix.
_GENERATED_ID_PREFIX = "lc_"


def describe_agent_request(request: ModelRequest[Any]) -> Request:
    """What an agent asks of its model."""
    fields = model_fields(request.model, request.model_settings)
    fields["system"] = _describe_content(request.system_message) if request.system_message else None
    fields["tools"] = [_describe_tool(tool) for tool in request.tools]
    fields["tool_choice"] = describe_settings(request.tool_choice)
    fields["response_format"] = _describe_response_format(request.response_format)
    return describe_request(request.messages, fields)


def describe_request(messages: Sequence[BaseMessage], fields: Mapping[str, Json]) -> Request:
    user_text = str(messages[-1].text) if messages and isinstance(messages[-1], HumanMessage) else None
    return Request([describe_message(message) for message in messages], fields, user_text)


def describe_message(message: BaseMessage) -> Json:
    """What the model sees of a message. That excludes its id, which is random, and its metadata and artifact."""
    details: dict[str, object] = {"name": message.name}
    if isinstance(message, AIMessage):
        calls = [*message.tool_calls, *message.invalid_tool_calls]
        details["tool_calls"] = [{"id": call["id"], "name": call["name"], "args": call["args"]} for call in calls]
    else:
        details["additional_kwargs"] = message.additional_kwargs
    if isinstance(message, ToolMessage):
        details["tool_call_id"] = message.tool_call_id
        details["status"] = message.status
    present = {key: encode(value) for key, value in details.items() if value}
    return {"role": _role_of(message), "content": _describe_content(message), **present}


def _role_of(message: BaseMessage) -> str:
    if isinstance(message, ChatMessage):
        return message.role
    return next((role for cls, role in _ROLES.items() if isinstance(message, cls)), message.type)


def _describe_content(message: BaseMessage) -> Json:
    if isinstance(message.content, str):
        return encode(str(message.content))
    return encode([_without_generated_id(block) for block in message.content])


def _without_generated_id(block: str | dict[str, Any]) -> str | dict[str, Any]:
    if isinstance(block, dict) and str(block.get("id")).startswith(_GENERATED_ID_PREFIX):
        return {key: value for key, value in block.items() if key != "id"}
    return block


def _describe_tool(tool: BaseTool | dict[str, Any]) -> Json:
    """A dict is a provider's own tool. One for a remote MCP server holds that server's credentials."""
    if isinstance(tool, dict):
        return describe_settings(tool)
    definition = convert_to_openai_tool(tool)
    return as_json(definition.get("function", definition))


def _describe_response_format(response_format: object) -> Json:
    """The name of a schema is left out, because LangChain makes up a random one for a schema with no title."""
    if response_format is None:
        return None
    if isinstance(response_format, ProviderStrategy):
        strategy, specs = "provider", [response_format.schema_spec]
    elif isinstance(response_format, ToolStrategy):
        strategy, specs = "tool", response_format.schema_specs
    else:
        # Other middleware may have set a bare schema, which LangChain treats as an `AutoStrategy`.
        schema: Any = response_format.schema if isinstance(response_format, AutoStrategy) else response_format
        strategy, specs = "auto", ToolStrategy(schema).schema_specs
    return {"strategy": strategy, "schemas": [as_json(spec.json_schema) for spec in specs]}
