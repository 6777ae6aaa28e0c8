"""The codec that the codecs of all the SDK's tools extend."""

from typing import Any

from ..adapter import Codec


class TextCodec(Codec):
    """Gives the model a result that a person wrote as it is, even if it could be read as JSON."""

    def from_text(self, text: str) -> Any:
        return text
