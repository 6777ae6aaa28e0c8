"""An image is what a disk holds, as a value."""

import hashlib
from pathlib import Path, PurePosixPath

#: Each relative path with its file's bytes, or with None for a folder. A folder comes before its contents.
Image = dict[PurePosixPath, bytes | None]


def read_image(folder: Path) -> Image:
    return {
        PurePosixPath(path.relative_to(folder)): None if path.is_dir() else path.read_bytes()
        for path in sorted(folder.rglob("*"))
    }


def write_image(image: Image, folder: Path) -> None:
    folder.mkdir()
    for path, content in image.items():
        if content is None:
            (folder / path).mkdir()
        else:
            (folder / path).write_bytes(content)


def digest_of(image: Image) -> bytes:
    digest = hashlib.sha256()
    for path, content in sorted(image.items()):
        digest.update(f"{path}\0{'folder' if content is None else len(content)}\0".encode())
        digest.update(content or b"")
    return digest.digest()
