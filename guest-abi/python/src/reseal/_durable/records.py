"""Takes dataclasses, named tuples and pydantic models apart, and puts them together again.

A record is rebuilt without its constructor or validators. They ran when it was first made, and running them on their
own output could change it.
"""

import dataclasses
import sys
from functools import cached_property
from typing import Any

from .classes import class_name
from .errors import Unstorable


def is_model(cls: type) -> bool:
    """Whether this is a pydantic model. A program that has one has already imported pydantic."""
    pydantic = sys.modules.get("pydantic.main")
    return pydantic is not None and issubclass(cls, pydantic.BaseModel)


def is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def is_record(cls: type) -> bool:
    return dataclasses.is_dataclass(cls) or is_named_tuple(cls) or is_model(cls)


def take_apart(record: Any) -> dict[str, Any]:
    """The record's `fields`. A model may also have `extra` and `private` values, and fields that were left `unset`."""
    cls = type(record)
    if is_named_tuple(cls):
        return {"fields": record._asdict()}
    if is_model(cls):
        fields = {name: value for name, value in vars(record).items() if name in cls.model_fields}
        optional_parts = {
            "unset": [name for name in fields if name not in record.model_fields_set],
            "extra": record.__pydantic_extra__,
            "private": record.__pydantic_private__,
        }
        return {"fields": fields} | {name: part for name, part in optional_parts.items() if part}
    fields = {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    # `__post_init__` may have set attributes that are not fields.
    for name, value in getattr(record, "__dict__", {}).items():
        if not name.startswith("__") and not isinstance(getattr(cls, name, None), cached_property):
            fields[name] = value
    return {"fields": fields}


def put_together(cls: Any, parts: dict[str, Any]) -> Any:
    """The reverse of `take_apart`. A field that the class has gained since then takes its default."""
    if is_named_tuple(cls):
        return _build_named_tuple(cls, parts["fields"])
    if is_model(cls):
        return _build_model(cls, parts)
    return _build_dataclass(cls, parts["fields"])


def _build_named_tuple(cls: Any, stored: dict[str, Any]) -> Any:
    fields = cls._field_defaults | stored
    for name in set(cls._fields) ^ set(fields):
        raise _changed(cls, name)
    return cls._make(fields[name] for name in cls._fields)


def _build_dataclass(cls: Any, stored: dict[str, Any]) -> Any:
    record = object.__new__(cls)
    for name, value in stored.items():
        object.__setattr__(record, name, value)
    for field in dataclasses.fields(cls):
        if field.name in stored:
            continue
        if field.default is not dataclasses.MISSING:
            object.__setattr__(record, field.name, field.default)
        elif field.default_factory is not dataclasses.MISSING:
            object.__setattr__(record, field.name, field.default_factory())
        else:
            raise _changed(cls, field.name)
    return record


def _build_model(cls: Any, parts: dict[str, Any]) -> Any:
    fields = dict(parts["fields"])
    extra = parts.get("extra", {})
    fields_set = {*fields, *extra} - {*parts.get("unset", [])}
    for name, field in cls.model_fields.items():
        if name in fields:
            continue
        if field.is_required():
            raise _changed(cls, name)
        fields[name] = field.get_default(call_default_factory=True)
    state = {
        "__dict__": fields,
        "__pydantic_fields_set__": fields_set,
        "__pydantic_extra__": extra if extra or cls.model_config.get("extra") == "allow" else None,
        "__pydantic_private__": parts.get("private", {}) if cls.__private_attributes__ else None,
    }
    model = object.__new__(cls)
    for name, value in state.items():
        # A root model has only the first two.
        if not cls.__pydantic_root_model__ or name in ("__dict__", "__pydantic_fields_set__") or value:
            object.__setattr__(model, name, value)
    return model


def _changed(cls: type, field: str) -> Unstorable:
    return Unstorable(f"the class {class_name(cls)} has changed, and its field {field!r} does not fit what is stored")
