"""Checks JSON against the type annotations of an SDK.

Pydantic is too lenient for this job. It ignores a TypedDict's unknown keys, converts "1" to 1, looks inside an
`Iterable` only when that is consumed, and lets a union fall back on `dict[str, object]`.
"""

import collections.abc
import enum
import functools
import re
import types
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

from pydantic import BaseModel
from typing_extensions import get_type_hints, is_typeddict

LISTS = (list, collections.abc.Iterable, collections.abc.Sequence)
JSON_TYPES = {str: [str], bool: [bool], int: [int], float: [int, float], type(None): [type(None)]}
# Google's API takes both alphabets.
BASE64 = re.compile(r"[A-Za-z0-9+/_-]*={0,2}")


def check(value, annotation):
    problems = find_problems(value, annotation, "")
    assert not problems, "\n".join(problems)


def find_problems(value, annotation, path):
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if annotation in (Any, object):
        return []
    if origin in (Annotated, Required, NotRequired):
        return find_problems(value, arguments[0], path)
    if origin in (Union, types.UnionType):
        return union_problems(value, arguments, path)
    if origin in LISTS:
        return list_problems(value, arguments[0], path)
    if origin is dict or is_record(annotation):
        return object_problems(value, annotation, path)
    return [] if is_scalar_of(value, annotation) else [f"{path}: {value!r:.60} is not {annotation}"]


def is_scalar_of(value, annotation):
    if get_origin(annotation) is Literal:
        return any(type(value) is type(allowed) and value == allowed for allowed in get_args(annotation))
    if annotation in JSON_TYPES:
        return type(value) in JSON_TYPES[annotation]
    if annotation is bytes:
        return isinstance(value, str) and BASE64.fullmatch(value) is not None
    if isinstance(annotation, enum.EnumType):
        return value in [member.value for member in annotation]
    raise TypeError(f"{annotation} cannot be checked yet. Add it to strict_types.py.")


def is_record(annotation):
    return is_typeddict(annotation) or (isinstance(annotation, type) and issubclass(annotation, BaseModel))


def list_problems(value, item_type, path):
    if not isinstance(value, list):
        return [f"{path}: {value!r:.60} is not a list"]
    return [
        problem for index, item in enumerate(value) for problem in find_problems(item, item_type, f"{path}/{index}")
    ]


def union_problems(value, choices, path):
    if any(is_record(choice) for choice in choices):
        # Beside a record, a plain dict is the SDK's way to let anything through.
        choices = [choice for choice in choices if get_origin(choice) is not dict]
    attempts = []
    for choice in choices:
        problems = find_problems(value, choice, path)
        if not problems:
            return []
        attempts.append(problems)

    def distance(problems):
        is_another_kind = any(
            problem.startswith((f"{path}:", f"{path}/type:", f"{path}/role:")) for problem in problems
        )
        return is_another_kind, len(problems)

    return min(attempts, key=distance)


@functools.cache
def fields_of(record):
    """Returns the type of each key as it is spelled on the wire, and the keys that are required."""
    if not is_typeddict(record):
        record.model_rebuild()
        fields = {field.alias or name: field for name, field in record.model_fields.items()}
        required = [key for key, field in fields.items() if field.is_required()]
        return {key: field.annotation for key, field in fields.items()}, required
    # `__required_keys__` is wrong in a module whose annotations are postponed, as the SDKs' are.
    hints = get_type_hints(record, include_extras=True)
    return hints, [key for key, hint in hints.items() if get_origin(hint) is Required]


def object_problems(value, annotation, path):
    if not isinstance(value, dict):
        return [f"{path}: {value!r:.60} is not an object"]
    if is_record(annotation):
        fields, required = fields_of(annotation)
    else:
        fields, required = dict.fromkeys(value, get_args(annotation)[1]), []
    # Anthropic marks its type for a JSON Schema in this way.
    takes_any_key = getattr(annotation, "__pydantic_config__", {}).get("extra") == "allow"

    problems = [f"{path}/{key}: is missing" for key in required if key not in value]
    for key, member in value.items():
        if key in fields:
            problems += find_problems(member, fields[key], f"{path}/{key}")
        elif not takes_any_key:
            problems.append(f"{path}/{key}: is not a key of {annotation.__name__}")
    return problems
