"""How the outcome of a call is stored."""

import json
from typing import Any, NoReturn

from . import failures, values
from .status import Json


class Codec:
    """The default codec. An adapter overrides the methods that its framework's own types need."""

    def encode(self, value: Any) -> Json:
        """The JSON to seal for a result. Any exception is reported as `Unstorable`, with the tool's name."""
        return values.encode(value)

    def decode(self, data: Json) -> Any:
        """The result that `encode` was given."""
        return values.decode(data)

    def from_text(self, text: str) -> Any:
        """The result for what a person wrote in `reseal resolve --result`: its value if it is JSON, else the text."""
        try:
            data = json.loads(text, parse_constant=_refuse_constant)
        except ValueError:
            return text
        return values.decode(data)

    def encode_failure(self, error: Exception) -> Json:
        """The JSON to seal for an exception that the tool raised."""
        return failures.encode_failure(error)

    def decode_failure(self, data: Json) -> Exception:
        """The exception to raise in place of the one that `encode_failure` was given."""
        return failures.decode_failure(data)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")
