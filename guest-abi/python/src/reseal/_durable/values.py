"""Turns Python values into JSON and back, as data only.

Plain JSON stays as it is. Anything else becomes an object with the key `$type`, such as
`{"$type": "decimal", "value": "1.50"}`. A dict that has that key itself is stored as a list of pairs.
"""

import base64
import json
import math
import re
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

from . import records
from .classes import class_name, find_class
from .errors import Unstorable
from .status import Json

TAG = "$type"
# A reader that holds numbers as doubles, such as the viewer, would round a larger integer.
_EXACT_INTEGER_MAX = 2**53 - 1
_SURROGATE = re.compile("[\ud800-\udfff]")


class _Scalar(NamedTuple):
    """A type that is stored as one JSON value."""

    tag: str
    write: Callable[[Any], Json]
    read: Callable[[Json], Any]


def _to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _from_base64(text: str) -> bytes:
    return base64.b64decode(text, validate=True)


_SCALARS: dict[type, _Scalar] = {
    # Python limits the length of a decimal integer's text, but not that of a hexadecimal one.
    int: _Scalar("int", lambda number: str(number) if number.bit_length() < 2000 else hex(number), lambda s: int(s, 0)),
    float: _Scalar("float", repr, float),
    complex: _Scalar("complex", repr, complex),
    str: _Scalar("str", lambda s: s.encode("unicode_escape").decode(), lambda s: s.encode().decode("unicode_escape")),
    bytes: _Scalar("bytes", _to_base64, _from_base64),
    bytearray: _Scalar("bytearray", _to_base64, lambda text: bytearray(_from_base64(text))),
    date: _Scalar("date", date.isoformat, date.fromisoformat),
    timedelta: _Scalar("timedelta", lambda t: [t.days, t.seconds, t.microseconds], lambda parts: timedelta(*parts)),
    Decimal: _Scalar("decimal", str, Decimal),
    UUID: _Scalar("uuid", str, UUID),
    type(Path()): _Scalar("path", lambda path: encode(str(path)), lambda text: Path(decode(text))),
    PurePosixPath: _Scalar("posix_path", lambda path: encode(str(path)), lambda text: PurePosixPath(decode(text))),
    PureWindowsPath: _Scalar("windows_path", lambda p: encode(str(p)), lambda text: PureWindowsPath(decode(text))),
}
_SCALAR_READERS = {scalar.tag: scalar.read for scalar in _SCALARS.values()}
_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_MAPPINGS: dict[str, Any] = {"dict": dict, "OrderedDict": OrderedDict, "Counter": Counter}
_CLOCK_TYPES: dict[str, Any] = {"datetime": datetime, "time": time}


def encode(value: object) -> Json:
    """The JSON form of a value. Raises `Unstorable` if the value contains itself, or holds an unsupported type."""
    try:
        return _Encoder().encode(value)
    except RecursionError:
        raise Unstorable("the value is nested too deeply") from None


def decode(data: Json) -> Any:
    """The value that `encode` was given. Raises `Unstorable` if the data is malformed, or its class is not loaded."""
    try:
        return _decode(data)
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise Unstorable(f"the stored value is malformed ({type(error).__name__}: {error})") from error


def holds_a_set(data: Json) -> bool:
    """Whether an encoded value has a set in it. The text of such a value differs between processes."""
    if isinstance(data, dict):
        return data.get(TAG) in ("set", "frozenset") or any(map(holds_a_set, data.values()))
    return isinstance(data, list) and any(map(holds_a_set, data))


def _is_plain_scalar(value: Any) -> bool:
    cls = type(value)
    if cls is str:
        return value.isascii() or not _SURROGATE.search(value)
    if cls is int:
        return bool(abs(value) <= _EXACT_INTEGER_MAX)
    if cls is float:
        return math.isfinite(value)
    return value is None or cls is bool


def _is_plain_key(key: object) -> bool:
    return type(key) is str and key != TAG and _is_plain_scalar(key)


class _Encoder:
    """Walks one value. Types are compared exactly, because a subclass would come back without its behaviour."""

    def __init__(self) -> None:
        self._enclosing: set[int] = set()

    def encode(self, value: Any) -> Json:
        if _is_plain_scalar(value):
            return value
        if scalar := _SCALARS.get(type(value)):
            return {TAG: scalar.tag, "value": scalar.write(value)}
        if type(value) in _CLOCK_TYPES.values():
            return _encode_clock(value)
        if id(value) in self._enclosing:
            raise Unstorable(f"a {type(value).__qualname__} contains itself")
        self._enclosing.add(id(value))
        try:
            return self._encode_compound(value)
        finally:
            self._enclosing.remove(id(value))

    def _encode_compound(self, value: Any) -> Json:
        cls = type(value)
        if cls is list:
            return self._encode_each(value)
        if cls is dict and all(map(_is_plain_key, value)):
            return {key: self.encode(item) for key, item in value.items()}
        if cls in _MAPPINGS.values():
            return {TAG: cls.__name__, "value": [self._encode_each(pair) for pair in value.items()]}
        if cls is tuple:
            return {TAG: "tuple", "value": self._encode_each(value)}
        if cls in (set, frozenset):
            # The order of a set differs between processes, and equal arguments must match.
            return {TAG: cls.__name__, "value": sorted(self._encode_each(value), key=json.dumps)}
        if isinstance(value, Enum):
            return {TAG: "enum", "class": class_name(cls), "value": self.encode(value.value)}
        if records.is_record(cls):
            return self._encode_record(value)
        raise Unstorable(f"a value of type {class_name(cls)} is not data")

    def _encode_each(self, values: Iterable[object]) -> list[Json]:
        return [self.encode(value) for value in values]

    def _encode_record(self, record: Any) -> Json:
        name = class_name(type(record))
        try:
            parts = {key: self.encode(part) for key, part in records.take_apart(record).items()}
        except Unstorable:
            dumped = _dump_model(record) if records.is_model(type(record)) else None
            if dumped is None:
                raise
            return {TAG: "model", "class": name, "value": self.encode(json.loads(dumped))}
        return {TAG: "record", "class": name, **parts}


def _dump_model(model: Any) -> str | None:
    """Pydantic's own JSON, for a model with fields such as URLs. `None` if that would lose something, like a secret."""
    try:
        dumped: str = model.model_dump_json(by_alias=True, round_trip=True, warnings=False)
        return dumped if type(model).model_validate_json(dumped) == model else None
    except (TypeError, ValueError):
        return None


def _encode_clock(value: datetime | time) -> Json:
    """A named zone is kept, because arithmetic across a change of daylight saving time depends on it."""
    data: dict[str, Json] = {TAG: type(value).__name__, "value": value.isoformat()}
    if isinstance(value.tzinfo, ZoneInfo) and value.tzinfo.key:
        data["zone"] = value.tzinfo.key
    elif isinstance(value.tzinfo, timezone) and value.tzname() != timezone(value.tzinfo.utcoffset(None)).tzname(None):
        data["zone_label"] = value.tzname()
    if value.fold:
        data["fold"] = value.fold
    return data


def _decode_clock(data: dict[str, Json]) -> Any:
    value = _CLOCK_TYPES[data[TAG]].fromisoformat(data["value"]).replace(fold=data.get("fold", 0))
    if "zone" in data:
        return value.replace(tzinfo=ZoneInfo(data["zone"]))
    if "zone_label" in data:
        return value.replace(tzinfo=timezone(value.utcoffset(), data["zone_label"]))
    return value


def _decode(data: Json) -> Any:
    if isinstance(data, list):
        return [_decode(item) for item in data]
    if not isinstance(data, dict):
        return data
    if TAG not in data:
        return {key: _decode(item) for key, item in data.items()}
    tag = data[TAG]
    if tag in _SCALAR_READERS:
        return _SCALAR_READERS[tag](data["value"])
    if tag in _CLOCK_TYPES:
        return _decode_clock(data)
    if container := _COLLECTIONS.get(tag):
        return container(_decode(data["value"]))
    if container := _MAPPINGS.get(tag):
        return container(dict(_decode(data["value"])))
    if tag == "enum":
        return _load_class(data, lambda cls: issubclass(cls, Enum))(_decode(data["value"]))
    if tag == "model":
        return _load_class(data, records.is_model).model_validate_json(json.dumps(_decode(data["value"])))
    if tag == "record":
        parts = {key: _decode(part) for key, part in data.items() if key not in (TAG, "class")}
        return records.put_together(_load_class(data, records.is_record), parts)
    raise Unstorable(f"the stored type {tag!r} is unknown; upgrade the reseal package")


def _load_class(data: dict[str, Json], is_allowed: Callable[[type], bool]) -> Any:
    name = data["class"]
    cls = find_class(name)
    if cls is None:
        raise Unstorable(f"the class {name} is not loaded; import or define it before the call, outside the tool")
    if not is_allowed(cls):
        raise Unstorable(f"the class {name} is not the kind of class that a stored {data[TAG]} can name")
    return cls
