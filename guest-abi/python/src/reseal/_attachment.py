"""Images and PDFs that come with an input or a result."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeAlias

from ._errors import ResealError

PDF = "application/pdf"
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF.{4}WEBP",
    PDF: rb"%PDF-",
}

Source: TypeAlias = bytes | str | os.PathLike[str]


@dataclass(frozen=True)
class Attachment:
    """An image or a PDF with a name of your choice. `source` is its bytes or its path."""

    source: Source = field(repr=False)
    name: str | None = None


class File(NamedTuple):
    """An attachment that has been read and recognised."""

    data: bytes
    media_type: str
    name: str | None


def media_type_of(data: bytes) -> str | None:
    """Recognises a file by its first bytes. Names and labels are often wrong, and providers refuse a wrong one."""
    return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, data, re.DOTALL)), None)


def read_attachments(attachments: Iterable[Attachment | Source]) -> list[File]:
    """Reads what a caller gave as attachments. A path gives its file's name, without the folders."""
    if isinstance(attachments, Attachment | bytes | str | os.PathLike):
        raise TypeError("attachments must be a list, even of one file")
    return [_read(given, number) for number, given in enumerate(attachments, 1)]


def _read(given: Attachment | Source, number: int) -> File:
    attachment = given if isinstance(given, Attachment) else Attachment(given)
    if isinstance(attachment.source, bytes):
        data, name = attachment.source, attachment.name
    else:
        path = Path(attachment.source)
        # A file's name need not be Unicode, and a model can be shown nothing else.
        own_name = os.fsencode(path.name).decode(errors="replace")
        data, name = path.read_bytes(), own_name if attachment.name is None else attachment.name
    media_type = media_type_of(data)
    if media_type is None:
        which = repr(name) if name else f"number {number}"
        why = f"the attachment {which} is not a PNG, JPEG, GIF, WebP or PDF file"
        raise ResealError("event", f"{why}; convert it to one of those, or put its content in the text")
    return File(data, media_type, name)
