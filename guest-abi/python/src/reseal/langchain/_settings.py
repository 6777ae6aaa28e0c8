"""Describes a model's settings as JSON, without its credentials."""

from collections.abc import Mapping

from pydantic import BaseModel

from ..adapter import Json, Unstorable, encode, without_credentials

# These change how a reply is delivered, and not what it says.
_TRANSPORT_KEYS = frozenset(
    {"stream", "streaming", "stream_options", "stream_usage", "timeout", "default_request_timeout", "max_retries"}
)
_MODEL_NAME_KEYS = ("model_name", "model", "model_id")


def model_fields(model: object, overrides: Mapping[str, object]) -> dict[str, Json]:
    """The `model` and `settings` of a request. `overrides` are the keyword arguments of this one request."""
    # LangChain's documented way for a model to say what determines its output. Some models leave it empty.
    parameters = {**getattr(model, "_identifying_params", {}), **overrides}
    names = (overrides.get(key) or getattr(model, key, None) for key in _MODEL_NAME_KEYS)
    name = next((name for name in names if isinstance(name, str)), type(model).__name__)
    settings = {
        key: value
        for key, value in parameters.items()
        if value is not None and value != name and key not in _TRANSPORT_KEYS
    }
    return {"model": name, "settings": describe_settings(settings)}


def describe_settings(settings: object) -> Json:
    return without_credentials(as_json(settings))


def as_json(value: object) -> Json:
    """A value that is not data, such as a client or a `SecretStr`, is described by the name of its class."""
    if isinstance(value, BaseModel):
        value = dict(value)
    if isinstance(value, Mapping):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, type):
        return value.model_json_schema() if issubclass(value, BaseModel) else value.__name__
    try:
        return encode(value)
    except Unstorable:
        return f"<{type(value).__name__}>"
