"""Describes a model's settings as JSON, without its secrets."""

import re
from collections.abc import Mapping

from pydantic import BaseModel

from ..adapter import Json, Unstorable, encode

# Providers name their credentials freely, so they are recognised by the last word of the key. An address is left out
# too, because it may hold a password or a signature.
_SECRET_WORDS = frozenset(
    {"key", "apikey", "token", "secret", "password", "credential", "credentials", "auth", "authorization"}
    | {"cookie", "cookies", "headers", "query", "url", "base", "endpoint", "proxy"}
)
# A word of a key in snake_case, kebab-case or camelCase.
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# These change how a reply is delivered, and not what it says.
_TRANSPORT_KEYS = frozenset(
    {"stream", "streaming", "stream_options", "stream_usage", "timeout", "default_request_timeout", "max_retries"}
)
# In a JSON schema, a key such as "password" is the name of a parameter.
_SCHEMA_KEYS = frozenset({"parameters", "input_schema", "schema"})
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
    return {"model": name, "settings": without_secrets(settings)}


def without_secrets(value: object, *, is_schema: bool = False) -> Json:
    """A setting that is not data, such as a client or a `SecretStr`, is described by the name of its class."""
    if isinstance(value, BaseModel):
        value = dict(value)
    if isinstance(value, Mapping):
        return {
            str(key): without_secrets(item, is_schema=is_schema or key in _SCHEMA_KEYS)
            for key, item in value.items()
            if is_schema or not _is_secret(str(key))
        }
    if isinstance(value, list | tuple):
        return [without_secrets(item, is_schema=is_schema) for item in value]
    if isinstance(value, type):
        return value.model_json_schema() if issubclass(value, BaseModel) else value.__name__
    try:
        return encode(value)
    except Unstorable:
        return f"<{type(value).__name__}>"


def _is_secret(key: str) -> bool:
    words = _WORD.findall(key)
    return bool(words) and words[-1].lower() in _SECRET_WORDS
