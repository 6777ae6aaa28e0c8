"""Reads DAG-CBOR, for the few fields that no op of the guest gives."""

from typing import Any

from ._car import cid_text
from ._errors import BundleError
from ._guest import Session
from ._types import Cid, is_raw

_UNSIGNED, _NEGATIVE, _BYTES, _TEXT, _LIST, _MAP, _TAG = range(7)
_SIMPLE_VALUES = {20: False, 21: True, 22: None}
# An item's first byte holds a number below this. From here on, it says that 1, 2, 4 or 8 bytes hold the number.
_FIRST_LONG_FORM = 24


class Link(str):
    """A CID that was written as a link, and not as text."""


def read_fields(session: Session, cid: Cid) -> dict[str, Any]:
    """The fields of a structured block, whatever its type."""
    # The guest refuses all but strict DAG-CBOR of a bounded depth, so `_Decoder` need not check anything.
    session.call("links", cid, supply=[cid])
    value = None if is_raw(cid) else _Decoder(session.blocks[cid]).value()
    if not isinstance(value, dict):
        raise BundleError(f"block {cid} is not a map")
    return value


class _Decoder:
    def __init__(self, block: bytes) -> None:
        self._block = block
        self._offset = 0

    def _take(self, length: int) -> bytes:
        start = self._offset
        self._offset += length
        return self._block[start : self._offset]

    def value(self) -> Any:
        major, number = divmod(self._take(1)[0], 32)
        if number >= _FIRST_LONG_FORM:
            number = int.from_bytes(self._take(1 << (number - _FIRST_LONG_FORM)))
        if major == _UNSIGNED:
            return number
        if major == _NEGATIVE:
            return -1 - number
        if major == _BYTES:
            return self._take(number)
        if major == _TEXT:
            return self._take(number).decode()
        if major == _LIST:
            return [self.value() for _ in range(number)]
        if major == _MAP:
            return {self.value(): self.value() for _ in range(number)}
        if major == _TAG:
            # The only tag is a link, whose bytes are a zero and then the CID.
            return Link(cid_text(self.value()[1:]))
        return _SIMPLE_VALUES.get(number)
