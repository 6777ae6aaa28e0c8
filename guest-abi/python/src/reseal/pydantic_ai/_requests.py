"""The form in which a model request is matched: the same for equal runs, and free of credentials."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import fields as dataclass_fields
from typing import Any

from pydantic_ai import ModelMessage, ModelRequest, ModelSettings, TextContent, ToolDefinition, UserPromptPart
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_core import to_jsonable_python

from ..adapter import Json, Request, without_credentials
from ._history import HistoryCache, type_name

# A timeout concerns the connection, and not what the model is asked.
_TIMEOUT_SETTING = re.compile(r"(^|[_-])timeout$", re.IGNORECASE)


def describe_request(
    model: Model,
    messages: Sequence[ModelMessage],
    settings: ModelSettings | None,
    parameters: ModelRequestParameters,
    history: HistoryCache,
) -> Request:
    """Instructions go in the fields, so that the messages of one turn are a prefix of those of the next."""
    described = {
        "model": model.model_name,
        "instructions": _instructions(messages, parameters),
        "settings": describe_settings({**(model.settings or {}), **(settings or {})}),
        "tools": {tool.name: _describe_tool(tool) for tool in parameters.function_tools},
        "native_tools": [describe_settings(_fields_of(tool)) for tool in parameters.native_tools],
        "output_mode": parameters.output_mode,
        "output_tools": {tool.name: _describe_tool(tool) for tool in parameters.output_tools},
        "output_object": as_json(parameters.output_object),
        "output_template": parameters.prompted_output_template,
        "thinking": parameters.thinking,
    }
    fields = {key: value for key, value in described.items() if value not in (None, {}, [])}
    return Request(history.describe(messages), fields, _user_text(messages))


def describe_settings(settings: Mapping[str, Any]) -> Json:
    """Leaves out timeouts and credentials."""
    kept = {name: value for name, value in settings.items() if not _TIMEOUT_SETTING.search(name)}
    return without_credentials(as_json(kept))


def as_json(value: object) -> Json:
    """A value that is not data, such as a callback or a client, is described by its type alone."""
    return to_jsonable_python(value, bytes_mode="base64", inf_nan_mode="strings", fallback=type_name)


def _fields_of(record: Any) -> dict[str, Any]:
    values = {field.name: getattr(record, field.name) for field in dataclass_fields(record)}
    return {name: value for name, value in values.items() if value is not None}


def _describe_tool(tool: ToolDefinition) -> Json:
    described = {
        "description": tool.description,
        "parameters": as_json(tool.parameters_json_schema),
        "strict": tool.strict,
        "returns": as_json(tool.return_schema) if tool.include_return_schema else None,
    }
    return {key: value for key, value in described.items() if value is not None}


def _instructions(messages: Sequence[ModelMessage], parameters: ModelRequestParameters) -> str | None:
    if parameters.instruction_parts is not None:
        return "\n\n".join(part.content for part in parameters.instruction_parts) or None
    requests = [message for message in messages if isinstance(message, ModelRequest)]
    return requests[-1].instructions if requests else None


def _user_text(messages: Sequence[ModelMessage]) -> str | None:
    last_part = messages[-1].parts[-1] if messages and messages[-1].parts else None
    if not isinstance(last_part, UserPromptPart):
        return None
    items = [last_part.content] if isinstance(last_part.content, str) else last_part.content
    texts = [item.content if isinstance(item, TextContent) else item for item in items]
    return "\n".join(text for text in texts if isinstance(text, str))
