"""Stores a tool's exception as data, and rebuilds one with the same class and text.

The text matters most: a framework shows it to the model, so the next request matches only if it is the same.
"""

from contextlib import suppress
from typing import Any

from .classes import class_name, find_class
from .errors import CallFailed, Unstorable
from .status import Json
from .values import decode, encode

# `OSError` and `ImportError` keep these outside both `args` and `__dict__`.
_BUILT_IN_ATTRIBUTES = {OSError: ("errno", "strerror", "filename", "filename2"), ImportError: ("name", "path")}


def encode_failure(error: Exception) -> Json:
    """Arguments and attributes that are not data, such as an HTTP response, are left out."""
    classes = [class_name(cls) for cls in type(error).__mro__ if issubclass(cls, Exception)]
    data: dict[str, Json] = {"error": classes[0], "message": encode(_text_of(error)), "bases": classes[1:]}
    if isinstance(error, ExceptionGroup):
        data["args"] = encode([error.message])
        data["members"] = [encode_failure(member) for member in error.exceptions]
    else:
        with suppress(Unstorable):
            data["args"] = encode(list(error.args))
    for name, value in _attributes_of(error).items():
        with suppress(Unstorable):
            encoded = encode(value)
            data.setdefault("attributes", {})[name] = encoded
    return data


def _text_of(error: Exception) -> str | None:
    try:
        return str(error)
    except Exception:
        return None


def _attributes_of(error: Exception) -> dict[str, Any]:
    attributes = dict(vars(error))
    for cls, names in _BUILT_IN_ATTRIBUTES.items():
        if isinstance(error, cls):
            attributes |= {name: getattr(error, name) for name in names if getattr(error, name) is not None}
    return attributes


def decode_failure(data: Json) -> Exception:
    """If the class is not loaded, or gives another text, the result is of a stand-in subclass with the same name."""
    if not isinstance(data, dict) or not {"error", "message", "bases"} <= data.keys():
        # Another client sealed this failure.
        return CallFailed(str(data))
    message = decode(data["message"])
    for name in (data["error"], *data["bases"]):
        cls = find_class(name)
        if cls is None or not issubclass(cls, Exception):
            continue
        # A class that is written in C may refuse to be made in this way, or to be subclassed. Then its base is tried.
        with suppress(Exception):
            error = _build(cls, data, message)
            if name == data["error"] and _text_of(error) == message:
                return error
            return _build(_stand_in(cls, data["error"], message), data, message)
    return CallFailed(str(message))


def _build(cls: type[Exception], data: dict[str, Json], message: str) -> Exception:
    """Skips a constructor that is written in Python, since its parameters need not be the exception's `args`."""
    args: list[Any] = [message]
    with suppress(KeyError, Unstorable):
        args = decode(data["args"])
    if "members" in data:
        args.append([decode_failure(member) for member in data["members"]])
    if cls.__module__ == "builtins":
        error = cls(*args)
    else:
        error = cls.__new__(cls, *args)
        error.args = tuple(args)
    for name, value in data.get("attributes", {}).items():
        if name == "__notes__" or not name.startswith("__"):
            with suppress(Unstorable, AttributeError):
                object.__setattr__(error, name, decode(value))
    return error


def _stand_in(base: type[Exception], name: str, message: str) -> type[Exception]:
    qualified_name = name.partition(":")[2]
    # Its module is this one, so that it is never mistaken for the class that it stands in for.
    namespace = {"__str__": lambda _: message, "__module__": __name__, "__qualname__": qualified_name}
    return type(qualified_name.rpartition(".")[2], (base,), namespace)
