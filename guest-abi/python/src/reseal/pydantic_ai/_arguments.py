"""The form in which a call's arguments are matched, and shown to the person who approves it."""

import json
from dataclasses import is_dataclass
from typing import Any

from pydantic import BaseModel

from ..adapter import Json
from ._requests import as_json


def describe_arguments(sent: dict[str, Any], validated: dict[str, Any], schema: dict[str, Any]) -> Json:
    """The arguments that the model sent, with the values that the function is about to get.

    A hook or a validator may have changed or added a value, and a person must approve the real one. Defaults are left
    out, because one such as a new UUID would differ after a restart.
    """
    # A function whose only parameter is a model is sent that model's fields.
    if len(validated) == 1 and validated.keys().isdisjoint(sent):
        [only_argument] = validated.values()
        validated = _members_of(only_argument) or validated
    added = {name: value for name, value in validated.items() if name not in sent and _is_given(name, value, schema)}
    return _overlay(sent | added, validated)


def _is_given(name: str, value: Any, schema: dict[str, Any]) -> bool:
    """Whether the schema shows that this value of a parameter cannot be its default."""
    parameter = schema.get("properties", {}).get(name)
    if isinstance(parameter, dict) and "default" in parameter:
        return bool(as_json(value) != parameter["default"])
    return name in schema.get("required", ())


def _overlay(sent: Any, validated: Any) -> Json:
    """`sent`, with each value replaced by the one at the same place in `validated`."""
    if isinstance(validated, set | frozenset):
        return sorted(as_json(validated), key=json.dumps)
    if isinstance(sent, dict):
        members = _members_of(validated)
        return {key: _overlay(item, members[key]) if key in members else as_json(item) for key, item in sent.items()}
    if isinstance(sent, list) and isinstance(validated, list | tuple) and len(sent) == len(validated):
        return list(map(_overlay, sent, validated))
    return as_json(validated)


def _members_of(value: Any) -> dict[Any, Any]:
    """The items of a dict or the fields of a record, under the names that a model sends."""
    if isinstance(value, dict):
        return value
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        return {field.alias or name: getattr(value, name) for name, field in fields.items()}
    if is_dataclass(value):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    return {}
