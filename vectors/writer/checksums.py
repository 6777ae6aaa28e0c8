"""Writes the list of checksums that freezes a format."""

import hashlib
from pathlib import Path


def sum_of(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def write(folder: Path) -> str:
    """Lists the folder's files, and each topic and its roots that no other list has. Returns the sum of that list."""
    vectors, target = folder.parent, folder.with_suffix(".sha256")
    other_lists = [file for file in vectors.glob("format-*.sha256") if file != target]
    frozen = {line.split("  ")[1] for file in other_lists for line in file.read_text().splitlines()}
    files = [*folder.rglob("*"), *vectors.glob("*.json"), *vectors.glob("roots/*.json")]
    names = {file.relative_to(vectors).as_posix() for file in files if file.is_file()}
    target.write_text("".join(f"{sum_of(vectors / name)}  {name}\n" for name in sorted(names - frozen)))
    return sum_of(target)
