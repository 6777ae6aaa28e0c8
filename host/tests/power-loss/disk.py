"""A model of a disk under a page cache. It follows the event log, and says what a power cut may leave.

The README lists its assumptions.
"""

from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import assert_never

from events import Create, DiskEvent, Remove, Rename, Resize, Sync, SyncOutcome, Write
from image import Image, read_image
from survival import ContentChange, Survival, split_write

#: The unit in which Linux tracks what it has yet to write.
PAGE_BYTES = 4096


def apply_change(content: bytearray, change: ContentChange) -> None:
    if isinstance(change, Resize):
        del content[change.size :]
        content.extend(bytes(change.size - len(content)))
    else:
        content.extend(bytes(max(0, change.offset - len(content))))
        content[change.offset : change.offset + len(change.data)] = change.data


def pages_of(write: Write) -> set[int]:
    return {piece.offset // PAGE_BYTES for piece in split_write(write, PAGE_BYTES)}


@dataclass
class File:
    inode: int
    #: What a program reads.
    cached: bytearray = field(default_factory=bytearray)
    durable: bytearray = field(default_factory=bytearray)
    unsynced: list[ContentChange] = field(default_factory=list)
    #: Pages whose sync failed. Linux marks them clean, so no later sync writes them unless they change again.
    abandoned_pages: set[int] = field(default_factory=set)

    def change(self, change: ContentChange) -> None:
        if isinstance(change, Write):
            dirtied = self.abandoned_pages & pages_of(change)
        else:
            dirtied = {page for page in self.abandoned_pages if (page + 1) * PAGE_BYTES > change.size}
        self.abandoned_pages -= dirtied
        self.unsynced += [*self.writes_of(dirtied), change]
        apply_change(self.cached, change)

    def sync(self) -> None:
        for change in self.unsynced:
            apply_change(self.durable, change)
        self.unsynced = []

    def fail_sync(self) -> None:
        for change in self.unsynced:
            if isinstance(change, Write):
                self.abandoned_pages |= {page for page in pages_of(change) if page * PAGE_BYTES < len(self.cached)}
        # A file's size is not kept in its pages, so a later sync still stores that.
        resizes = [change for change in self.unsynced if isinstance(change, Resize)]
        self.unsynced = [*resizes, Resize(self.inode, len(self.cached))]

    def writes_of(self, pages: set[int]) -> list[Write]:
        offsets = [page * PAGE_BYTES for page in sorted(pages)]
        return [Write(self.inode, offset, bytes(self.cached[offset : offset + PAGE_BYTES])) for offset in offsets]

    def after_cut(self, survival: Survival) -> bytes:
        content = self.durable.copy()
        # A sync that failed may still have written some of its pages.
        for change in survival.of_contents([*self.unsynced, *self.writes_of(self.abandoned_pages)]):
            apply_change(content, change)
        return bytes(content)


@dataclass
class Folder:
    cached: dict[str, "File | Folder"] = field(default_factory=dict)
    durable: dict[str, "File | Folder"] = field(default_factory=dict)
    #: Each item is one atomic change, in which a name that maps to None is removed.
    unsynced: list[dict[str, "File | Folder | None"]] = field(default_factory=list)

    def change(self, names: dict[str, "File | Folder | None"]) -> None:
        self.unsynced.append(names)
        self.cached = {name: node for name, node in (self.cached | names).items() if node is not None}

    def sync(self) -> None:
        self.durable = self.cached.copy()
        self.unsynced = []

    def fail_sync(self) -> None:
        """The changes stay unsynced, and a later sync can store them."""

    def after_cut(self, survival: Survival) -> dict[str, "File | Folder"]:
        entries: dict[str, File | Folder | None] = dict(self.durable)
        for names in survival.of_names(self.unsynced):
            entries |= names
        return {name: node for name, node in entries.items() if node is not None}


class Disk:
    def __init__(self, root_inode: int) -> None:
        self.root = Folder()
        self.nodes: dict[int, File | Folder] = {root_inode: self.root}

    @classmethod
    def holding(cls, folder: Path) -> "Disk":
        """A disk on which everything that is now in `folder` is durable."""
        disk = cls(folder.stat().st_ino)
        for path, content in read_image(folder).items():
            inode = (folder / path).stat().st_ino
            disk.apply(Create("/" / path, inode, is_folder=content is None))
            if content is not None:
                disk.apply(Write(inode, 0, content))
        for node in disk.nodes.values():
            node.sync()
        return disk

    def apply(self, event: DiskEvent) -> None:
        match event:
            case Create(path, inode, is_folder):
                self.nodes[inode] = Folder() if is_folder else File(inode)
                self.parent_of(path).change({path.name: self.nodes[inode]})
            case Remove(path):
                self.parent_of(path).change({path.name: None})
            case Rename(old, new):
                source, target = self.parent_of(old), self.parent_of(new)
                node = source.cached[old.name]
                if source is target:
                    source.change({old.name: None, new.name: node})
                else:
                    source.change({old.name: None})
                    target.change({new.name: node})
            case Write() | Resize():
                file = self.nodes[event.inode]
                assert isinstance(file, File)
                file.change(event)
            case Sync():
                if event.outcome is SyncOutcome.DONE:
                    self.nodes[event.inode].sync()
                elif event.outcome is SyncOutcome.FAILED:
                    self.nodes[event.inode].fail_sync()
            case _:
                assert_never(event)

    def parent_of(self, path: PurePosixPath) -> Folder:
        folder = self.root
        for name in path.parent.relative_to("/").parts:
            child = folder.cached[name]
            assert isinstance(child, Folder)
            folder = child
        return folder

    def after_cut(self, survival: Survival) -> Image:
        image: Image = {}

        def add_contents(path: PurePosixPath, folder: Folder) -> None:
            for name, node in sorted(folder.after_cut(survival).items()):
                if isinstance(node, File):
                    image[path / name] = node.after_cut(survival)
                else:
                    image[path / name] = None
                    add_contents(path / name, node)

        add_contents(PurePosixPath(), self.root)
        return image
