"""How the outcome of a tool or an output function is stored."""

import json
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError
from pydantic_ai import RunUsage, ToolReturn
from pydantic_ai._enqueue import UnitSideEffects
from pydantic_ai.durable_exec import JSON_CODEC
from pydantic_ai.messages import tool_return_ta
from pydantic_core import InitErrorDetails, PydanticCustomError, PydanticSerializationError

from .._durable.values import holds_a_set
from ..adapter import Codec, Json, Unstorable, encode
from ._requests import as_json

# The default codec never writes this `$type`, so no tool's own value can be mistaken for it.
_WITH_RUN_CHANGES = "pydantic_ai"


@dataclass
class RunChanges:
    """What a call did to its run, apart from returning. A replay must do the same without the call.

    `side_effects` holds emitted events, enqueued messages and capability state. `usage` is what inner agents added.
    `was_approved` is whether the call ran with Pydantic AI's own approval.
    """

    side_effects: UnitSideEffects | None = None
    usage: RunUsage | None = None
    was_approved: bool = False


def usage_added(before: RunUsage, after: RunUsage) -> RunUsage | None:
    return None if after == before else after - before


class CallCodec(Codec):
    """The codec of one call. A live call fills in `changes`, and a recorded one has them filled in by decoding."""

    def __init__(self) -> None:
        self.changes: RunChanges | None = None

    def encode(self, value: Any) -> Json:
        return self._add_changes(super().encode(value))

    def decode(self, data: Json) -> Any:
        return super().decode(self._take_changes(data))

    def encode_failure(self, error: Exception) -> Json:
        if isinstance(error, ValidationError):
            details = as_json(error.errors(include_url=False, include_context=False))
            return self._add_changes({"validation_error": error.title, "details": details})
        return self._add_changes(super().encode_failure(error))

    def decode_failure(self, data: Json) -> Exception:
        """A `ValidationError` cannot be rebuilt like other exceptions, and the agent shows its details to the model."""
        data = self._take_changes(data)
        if isinstance(data, dict) and "validation_error" in data:
            return ValidationError.from_exception_data(
                data["validation_error"], list(map(_error_details, data["details"]))
            )
        return super().decode_failure(data)

    def _add_changes(self, data: Json) -> Json:
        if self.changes in (None, RunChanges()):
            return data
        return {"$type": _WITH_RUN_CHANGES, "value": data, "changes": JSON_CODEC.dump(RunChanges, self.changes)}

    def _take_changes(self, data: Json) -> Json:
        if not isinstance(data, dict) or data.get("$type") != _WITH_RUN_CHANGES:
            return data
        recorded = JSON_CODEC.load(RunChanges, data["changes"])
        self.changes = self.changes or recorded
        return data["value"]


def _error_details(stored: Json) -> InitErrorDetails:
    kind = PydanticCustomError(stored["type"], "{message}", {"message": stored["msg"]})
    return {"type": kind, "loc": tuple(stored["loc"]), "input": stored["input"]}


def reproducible(result: Any) -> Any:
    """A tool's result, in a form that gives the model the same text after a restart.

    Most values already do, and are returned as they are. Two kinds are replaced by the JSON that the model would be
    shown: a value that holds a set, whose order differs between processes, and one that only Pydantic can write, such
    as a URL. Anything else is left for the codec to refuse.
    """
    if _is_reproducible(result):
        return result
    if isinstance(result, ToolReturn):
        return replace(result, return_value=reproducible(result.return_value))
    try:
        # The items are converted one by one, so that a file among them stays a file.
        if type(result) is list:
            return [reproducible(item) for item in result]
        return json.loads(tool_return_ta.dump_json(result, by_alias=True))
    except (PydanticSerializationError, RecursionError):
        return result


def _is_reproducible(value: Any) -> bool:
    try:
        return not holds_a_set(encode(value))
    except Unstorable:
        return False
