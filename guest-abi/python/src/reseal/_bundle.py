"""A run as one file: which blocks belong in it, and in what order."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from . import _car, _zstd
from ._chain import Chain, read_chain, read_checkpoint_or_stub, refuse_stub
from ._context import Splicer
from ._errors import BundleError, MissingBlocks
from ._guest import Session, from_wire
from ._inspection import InspectedSession
from ._journal import check_journal, read_entries
from ._timeline import TimedStep, TimelineReader
from ._types import Blocks, Cid, Payload, is_raw


class _Walk:
    """Visits what a chain links, each block once and after the blocks that it links."""

    def __init__(self, session: Session, erased: Collection[Cid]) -> None:
        self._session, self._erased = session, set(erased)
        self.held: Blocks = {}
        self.absent: dict[Cid, None] = {}

    def is_new(self, cid: Cid, size: int | None) -> bool:
        """Checks one link. Only a raw block can be erased."""
        block = self._session.blocks.get(cid)
        if block is None:
            if not is_raw(cid) or cid not in self._erased:
                raise MissingBlocks([cid])
            self.absent[cid] = None
            return False
        if size is not None and size != len(block):
            raise BundleError(f"block {cid} has {len(block)} bytes, not the declared {size}")
        return cid not in self.held

    def visit(self, root: Cid, parent: Cid | None = None) -> None:
        # A stack of our own, since a stranger's blocks may nest deeper than Python recurses.
        stack = [(root, self._links(root, parent))]
        while stack:
            cid, links = stack[-1]
            link = next(links, None)
            if link is None:
                self.held[cid] = self._session.blocks[cid]
                stack.pop()
            elif self.is_new(link["cid"], link["size"]):
                stack.append((link["cid"], self._links(link["cid"])))

    def _links(self, cid: Cid, parent: Cid | None = None) -> Iterator[dict[str, Any]]:
        # The guest checks every block that it is sent against its CID.
        return (link for link in self._session.call("links", cid, supply=[cid]) if link["cid"] != parent)


@dataclass(frozen=True)
class Bundle:
    """A chain and every block that it links, all checked. `read` and `gather` make one.

    `first` is the oldest step held, and `erased` lists the payloads that are left out. In an audit bundle, `journal`
    is the journal's latest entry. `signatures`, `timestamps` and `guest` are carried along, and never checked or run
    here.
    """

    root: Cid
    first: int
    erased: list[Cid]
    signatures: list[str]
    guest: Payload | None
    chain: Chain = field(repr=False)
    blocks: Blocks = field(repr=False)
    journal: Cid | None = None
    timestamps: list[str] = field(default_factory=list)

    @classmethod
    def gather(
        cls,
        root: Cid,
        blocks: Blocks,
        *,
        erased: Collection[Cid] = (),
        signatures: Collection[str] = (),
        guest: Payload | None = None,
        journal: Cid | None = None,
        timestamps: Collection[str] = (),
    ) -> "Bundle":
        """Takes from `blocks` what `root` and `journal` link. The payloads in `erased` may be absent."""
        return _without_stubs(_gather(root, Session(blocks), erased, signatures, guest, journal, timestamps))

    @classmethod
    def read(cls, data: bytes) -> "Bundle":
        """Reads a bundle, compressed or not, and refuses one that is not intact. It runs no step; `verify` does."""
        return _without_stubs(read_intact(data))

    @property
    def statement(self) -> str:
        """The text that its signatures and timestamps cover: each head, followed by a newline."""
        return "".join(f"{head}\n" for head in (self.root, self.journal) if head is not None)

    def timeline(self) -> list[TimedStep]:
        """Each step that is held, oldest first, with what the journal says of it. A plain bundle has no times."""
        reader = TimelineReader(Session(self.blocks), Splicer(self.blocks, set(self.erased)))
        return reader.read(self.chain, self.journal)

    def to_bytes(self, *, compressed: bool = False) -> bytes:
        """The CARv1 file, packed with zstd if `compressed`."""
        manifest = {"first": self.first, "erased": self.erased, "signatures": self.signatures, "guest": self.guest}
        manifest |= {"journal": self.journal, "timestamps": self.timestamps}
        ((cid, block),) = from_wire([Session({}).call("put_manifest", manifest)]).items()
        car = _car.encode(self.root, cid, [(cid, block), *self.blocks.items()])
        return _zstd.pack(car) if compressed else car


def _without_stubs(bundle: Bundle) -> Bundle:
    """Callers may read any field of `Bundle.chain`, so they never get a chain with a stub."""
    for checkpoint in bundle.chain.values():
        refuse_stub(checkpoint)
    return bundle


def _gather(
    root: Cid,
    session: Session,
    erased: Collection[Cid],
    signatures: Collection[str],
    guest: Payload | None,
    journal: Cid | None,
    timestamps: Collection[str],
) -> Bundle:
    chain = read_chain(session, root, read=read_checkpoint_or_stub)
    walk = _Walk(session, erased)
    if guest is not None:
        # A claim of erasure does not excuse the guest.
        if guest.cid not in session.blocks:
            raise MissingBlocks([guest.cid])
        if walk.is_new(guest.cid, guest.size):
            walk.visit(guest.cid)
    for cid, checkpoint in chain.items():
        walk.visit(cid, checkpoint.get("parent"))
    oldest = next(iter(chain.values()))
    if oldest["step"] == 0 and "parent" in oldest:
        raise MissingBlocks([oldest["parent"]])
    if journal is not None:
        entries = read_entries(session, journal)
        for cid in entries:
            walk.visit(cid)
        check_journal(session, list(entries.values()), chain)
    absent = list(walk.absent)
    return Bundle(root, oldest["step"], absent, list(signatures), guest, chain, walk.held, journal, list(timestamps))


def head_of(data: bytes) -> Cid:
    """The head that a bundle's header names."""
    head, _, _ = _car.decode(_zstd.unpack(data))
    return head


def read_intact(data: bytes) -> Bundle:
    """Reads a bundle that the format calls intact. The middle of its chain may hold stubs."""
    if isinstance(data, str | os.PathLike):
        raise TypeError("expected a bundle's bytes, not a path; pass Path(file).read_bytes()")
    root, manifest_cid, blocks = _car.decode(_zstd.unpack(data))
    manifest = Session(blocks).call("manifest", manifest_cid)
    guest = Payload(*manifest["guest"]) if "guest" in manifest else None
    erased, signatures, timestamps = (manifest.get(name, []) for name in ("erased", "signatures", "timestamps"))
    # Every block of a bundle must be checked, so none is inspected in vain.
    session = InspectedSession(blocks)
    bundle = _gather(root, session, erased, signatures, guest, manifest.get("journal"), timestamps)
    oldest, head = next(iter(bundle.chain.values())), bundle.chain[root]
    if bundle.first > manifest["first"] and "parent" in oldest:
        raise MissingBlocks([oldest["parent"]])
    refuse_stub(oldest)
    if bundle.first != manifest["first"]:
        raise BundleError(f"its manifest says that it starts at step {manifest['first']}, not {bundle.first}")
    if stray := [cid for cid in blocks if cid != manifest_cid and cid not in bundle.blocks]:
        raise BundleError(f"nothing links block {stray[0]}")
    refuse_stub(head)
    if bundle.first > head.get("window", 0):
        raise BundleError(f"it starts at step {bundle.first}, which is inside the model's window")
    return bundle
