"""Looks for a text in a store's files, without asking `reseal`.

A text can be there in three ways:

- as plain bytes, in any file;
- compressed, in a row of the table `packs`;
- compressed, in a pack that was deleted, but whose bytes are still in a free page or in the WAL. Such a pack is spread
  over pages and cannot be decompressed. So the test samples **fragments** of the pack before the erasure, and later
  looks for those.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import zstandard

from events import Erasure
from image import Image

DATABASE_FILE = "store.sqlite"
#: Long enough that a fragment never occurs by chance.
FRAGMENT_BYTES = 32
#: Less than a page of the database, so that every page of the sampled range has a whole fragment.
FRAGMENT_STRIDE_BYTES = 900


def query(store: Path, statement: str) -> list[tuple[object, ...]]:
    """Reads the database of a closed store, and changes none of its files."""
    address = f"{(store / DATABASE_FILE).as_uri()}?immutable=1"
    with closing(sqlite3.connect(address, uri=True)) as database:
        return database.execute(statement).fetchall()


def packs_in(store: Path) -> list[bytes]:
    if not (store / DATABASE_FILE).exists() or not query(store, "SELECT 1 FROM sqlite_schema WHERE name = 'packs'"):
        return []
    return [pack for (pack,) in query(store, "SELECT bytes FROM packs") if isinstance(pack, bytes)]


def packs_holding(store: Path, text: str) -> list[bytes]:
    decompressor = zstandard.ZstdDecompressor()
    return [pack for pack in packs_in(store) if text.encode() in decompressor.decompressobj().decompress(pack)]


def zstd_blocks_of(pack: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each zstd block of a pack, roughly, with what it decompresses to. A block gives no output until it is whole."""
    decompressor = zstandard.ZstdDecompressor().decompressobj()
    start = 0
    for offset in range(0, len(pack), FRAGMENT_BYTES):
        end = offset + FRAGMENT_BYTES
        if output := decompressor.decompress(pack[offset:end]):
            yield pack[start:end], output
            start = end


def pack_fragments(store: Path, text: str) -> tuple[bytes, ...]:
    """Samples the compressed bytes of the payloads that hold `text`.

    Other content may compress to the same bytes again after the erasure, so it must not be sampled. This therefore
    takes only the middle third of a zstd block, and only if the text recurs through all of that and well beyond it.
    """
    fragments = []
    for pack in packs_holding(store, text):
        for compressed, plain in zstd_blocks_of(pack):
            first, last = plain.find(text.encode()), plain.rfind(text.encode())
            if first < len(plain) * 0.2 and last > len(plain) * 0.8:
                offsets = range(len(compressed) // 3, len(compressed) * 2 // 3, FRAGMENT_STRIDE_BYTES)
                fragments += [compressed[offset : offset + FRAGMENT_BYTES] for offset in offsets]
    return tuple(fragments)


def files_holding(image: Image, *needles: bytes) -> list[str]:
    return [str(path) for path, content in image.items() if content and any(needle in content for needle in needles)]


def traces_in_files(image: Image, erasure: Erasure) -> list[str]:
    """Searches raw bytes, so it works on a store that has not been opened since the cut."""
    plain = files_holding(image, erasure.text.encode())
    compressed = files_holding(image, *erasure.pack_fragments)
    return [f"plain in {path}" for path in plain] + [f"compressed in {path}" for path in compressed]
