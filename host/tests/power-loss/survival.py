"""Chooses which unsynced changes survive a power cut."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol, TypeVar

from events import Resize, Write

SECTOR_BYTES = 512

ContentChange = Write | Resize
NameChange = TypeVar("NameChange")


def split_write(write: Write, unit_bytes: int) -> Iterator[Write]:
    """Splits a write wherever it crosses a multiple of `unit_bytes` in its file."""
    offset, end = write.offset, write.offset + len(write.data)
    while offset < end:
        piece_end = min(end, (offset // unit_bytes + 1) * unit_bytes)
        yield Write(write.inode, offset, write.data[offset - write.offset : piece_end - write.offset])
        offset = piece_end


class Survival(Protocol):
    def of_contents(self, changes: list[ContentChange]) -> list[ContentChange]:
        """What reaches the disk of one file's unsynced changes, in the order in which it does."""

    def of_names(self, changes: list[NameChange]) -> list[NameChange]:
        """Which of one folder's unsynced changes reach the disk."""


@dataclass(frozen=True)
class AllOrNothing:
    keeps_contents: bool
    keeps_names: bool

    def of_contents(self, changes: list[ContentChange]) -> list[ContentChange]:
        return changes if self.keeps_contents else []

    def of_names(self, changes: list[NameChange]) -> list[NameChange]:
        return changes if self.keeps_names else []


NOTHING = AllOrNothing(keeps_contents=False, keeps_names=False)
EVERYTHING = AllOrNothing(keeps_contents=True, keeps_names=True)
ONLY_NAMES = AllOrNothing(keeps_contents=False, keeps_names=True)
ONLY_CONTENTS = AllOrNothing(keeps_contents=True, keeps_names=False)


class RandomSurvival:
    """Drops, tears and reorders changes."""

    def __init__(self, seed: str) -> None:
        self.seed = seed
        self.random = random.Random(seed)

    def __repr__(self) -> str:
        return f"RandomSurvival({self.seed!r})"

    def of_contents(self, changes: list[ContentChange]) -> list[ContentChange]:
        if not changes:
            return []
        # Heavy damage nearly always spoils the start of a transaction, and SQLite then ignores the rest. So some files
        # get about one damaged change, which may be anywhere.
        damage_rate = self.random.choice([1 / (len(changes) + 1), 0.2, 0.7])
        survivors: list[ContentChange] = []
        for change in changes:
            if self.random.random() >= damage_rate:
                survivors.append(change)
            elif isinstance(change, Write) and self.flip_coin():
                survivors += [sector for sector in split_write(change, SECTOR_BYTES) if self.flip_coin()]
        if self.flip_coin():
            self.random.shuffle(survivors)
        return survivors

    def of_names(self, changes: list[NameChange]) -> list[NameChange]:
        return [change for change in changes if self.flip_coin()]

    def flip_coin(self) -> bool:
        return self.random.random() < 0.5
