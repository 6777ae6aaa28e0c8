"""CARv1 framing, for the one header and the one kind of CID that a bundle has."""

import base64
from collections.abc import Iterable

from ._errors import BundleError
from ._types import Blocks, Cid

_CID_BYTES = 36
# Version 1, raw or DAG-CBOR, BLAKE3, 32 bytes.
_CID_PREFIXES = (b"\x01\x55\x1e\x20", b"\x01\x71\x1e\x20")
_VARINT_BYTES_MAX = 9
# DAG-CBOR has one encoding, so {roots: [a, b], version: 1} is these bytes around two CIDs.
_HEADER_START, _LINK_START, _HEADER_END = b"\xa2\x65roots\x82", b"\xd8\x2a\x58\x25\x00", b"\x67version\x01"
_CARV2_HEADER = b"\xa1\x67version\x02"
_BASE32 = "abcdefghijklmnopqrstuvwxyz234567"
# A CID's 288 bits and two of padding are 29 pairs of digits. Looking those up is faster than `base64.b32encode`.
_PADDING_BITS = 2
_PAIR_BITS = 10
_PAIR_MASK = (1 << _PAIR_BITS) - 1
_PAIRS = [first + second for first in _BASE32 for second in _BASE32]
_PAIR_SHIFTS = range(0, 8 * _CID_BYTES + _PADDING_BITS, _PAIR_BITS)[::-1]


def cid_bytes(cid: Cid) -> bytes:
    return base64.b32decode(cid[1:].upper() + "======")


def cid_text(raw: bytes) -> Cid:
    if len(raw) != _CID_BYTES or not raw.startswith(_CID_PREFIXES):
        raise BundleError("it holds a CID that is not a BLAKE3 CIDv1 of a raw or DAG-CBOR block")
    bits = int.from_bytes(raw) << _PADDING_BITS
    return "b" + "".join([_PAIRS[bits >> shift & _PAIR_MASK] for shift in _PAIR_SHIFTS])


def _header(roots: Iterable[bytes]) -> bytes:
    return _HEADER_START + b"".join(_LINK_START + root for root in roots) + _HEADER_END


def _section(body: bytes) -> bytes:
    prefix, length = bytearray(), len(body)
    while length >= 0x80:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*prefix, length]) + body


def _read_section(data: bytes, offset: int) -> tuple[bytes, int]:
    """The section at `offset`, and the offset after it."""
    length = 0
    for place, byte in enumerate(data[offset : offset + _VARINT_BYTES_MAX]):
        length |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            if byte == 0:
                raise BundleError(f"the length at byte {offset} is zero, or not in its shortest form")
            end = offset + place + 1 + length
            if end > len(data):
                break
            return data[end - length : end], end
    raise BundleError(f"the section at byte {offset} is cut short, or is trailing bytes")


def encode(head: Cid, manifest: Cid, blocks: Iterable[tuple[Cid, bytes]]) -> bytes:
    sections = [_section(cid_bytes(cid) + block) for cid, block in blocks]
    return b"".join([_section(_header(map(cid_bytes, [head, manifest]))), *sections])


def decode(data: bytes) -> tuple[Cid, Cid, Blocks]:
    """Gives the head, the manifest's CID and the blocks, which are not yet checked against their CIDs."""
    if not data:
        raise BundleError("it is empty")
    header, offset = _read_section(data, 0)
    if header == _CARV2_HEADER:
        raise BundleError("it is a CARv2 file, and a bundle is CARv1")
    start, stride = len(_HEADER_START + _LINK_START), len(_LINK_START) + _CID_BYTES
    roots = [header[at : at + _CID_BYTES] for at in (start, start + stride)]
    if header != _header(roots):
        raise BundleError("its header is not CARv1 with two roots, the head and the manifest")
    blocks: Blocks = {}
    while offset < len(data):
        section, offset = _read_section(data, offset)
        cid = cid_text(section[:_CID_BYTES])
        if cid in blocks:
            raise BundleError(f"block {cid} is repeated")
        blocks[cid] = section[_CID_BYTES:]
    return cid_text(roots[0]), cid_text(roots[1]), blocks
