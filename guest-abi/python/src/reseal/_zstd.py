"""Compressed bundles."""

import io
import sys

from ._errors import BundleError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_MAGIC = b"\x28\xb5\x2f\xfd"
# A bundle may unpack to this much, and to 200 times its own size beyond that, as in the CLI.
_UNPACKED_BYTES_FREE = 256 << 20
_UNPACKED_RATIO_MAX = 200
_LEVEL = 9


def pack(data: bytes) -> bytes:
    parameter = zstd.CompressionParameter
    return zstd.compress(data, options={parameter.compression_level: _LEVEL, parameter.checksum_flag: 1})


def unpack(data: bytes) -> bytes:
    """Undoes `pack`, and leaves other bytes as they are."""
    if not data.startswith(_MAGIC):
        return data
    room = _UNPACKED_BYTES_FREE + _UNPACKED_RATIO_MAX * len(data)
    unpacked = io.BytesIO()
    try:
        with zstd.open(io.BytesIO(data)) as file:
            while chunk := file.read(1 << 20):
                if unpacked.tell() + len(chunk) > room:
                    raise BundleError("it unpacks to over 256 MiB and 200 times its size")
                unpacked.write(chunk)
    except (zstd.ZstdError, EOFError) as error:
        raise BundleError(f"it does not unpack: {error}") from None
    return unpacked.getvalue()
