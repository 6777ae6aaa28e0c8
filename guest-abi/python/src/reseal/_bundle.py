"""A run as one file: which blocks belong in it, and in what order."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from . import _car, _zstd
from ._errors import BundleError, MissingBlocks
from ._guest import Session, from_wire
from ._types import Blocks, Cid, Payload

Chain = dict[Cid, dict[str, Any]]


def read_chain(session: Session, head: Cid, since: Cid | None = None) -> Chain:
    """The checkpoints at hand that lead to `head`, oldest first, leaving out `since` and those before it."""
    chain: Chain = {}
    root: Cid | None = head
    while root is not None and root != since and (root == head or root in session.blocks):
        later = next(reversed(chain.values()), None)
        chain[root] = session.call("checkpoint", root, supply=[root])
        if later is not None and later["step"] != chain[root]["step"] + 1:
            raise BundleError(f"block {root} is step {chain[root]['step']}, and the parent of step {later['step']}")
        root = chain[root].get("parent")
    return dict(reversed(chain.items()))


def events_of(chain: Chain, kind: str) -> dict[int, Any]:
    """The fields of each event of one kind, by its step."""
    events = {checkpoint["step"]: checkpoint["event"] for checkpoint in chain.values()}
    return {step: event[kind] for step, event in events.items() if isinstance(event, dict) and kind in event}


class _Walk:
    """Visits what a chain links, each block once and after the blocks that it links."""

    def __init__(self, session: Session, erased: Collection[Cid]) -> None:
        self._session, self._erased = session, set(erased)
        self.held: Blocks = {}
        self.absent: dict[Cid, None] = {}

    def is_new(self, cid: Cid, size: int | None) -> bool:
        """Checks one link. Only a link with a size is a payload, and only a payload can be erased."""
        block = self._session.blocks.get(cid)
        if block is None:
            if size is None or cid not in self._erased:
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

    `first` is the oldest step held, and `erased` lists the payloads that are left out. `signatures`
    and `guest` are carried along, and never checked or run here.
    """

    root: Cid
    first: int
    erased: list[Cid]
    signatures: list[str]
    guest: Payload | None
    chain: Chain = field(repr=False)
    blocks: Blocks = field(repr=False)

    @classmethod
    def gather(
        cls,
        root: Cid,
        blocks: Blocks,
        *,
        erased: Collection[Cid] = (),
        signatures: Collection[str] = (),
        guest: Payload | None = None,
    ) -> "Bundle":
        """Takes from `blocks` what `root` links. The payloads in `erased` may be absent."""
        session = Session(blocks)
        chain, walk = read_chain(session, root), _Walk(session, erased)
        if guest is not None and walk.is_new(guest.cid, guest.size):
            walk.visit(guest.cid)
        for cid, checkpoint in chain.items():
            walk.visit(cid, checkpoint.get("parent"))
        oldest = next(iter(chain.values()))
        if oldest["step"] == 0 and "parent" in oldest:
            raise MissingBlocks([oldest["parent"]])
        return cls(root, oldest["step"], list(walk.absent), list(signatures), guest, chain, walk.held)

    @classmethod
    def read(cls, data: bytes) -> "Bundle":
        """Reads a bundle, compressed or not, and refuses one that is not intact. It runs no step; `verify` does."""
        root, manifest_cid, blocks = _car.decode(_zstd.unpack(data))
        manifest = Session(blocks).call("manifest", manifest_cid)
        del blocks[manifest_cid]
        guest = Payload(*manifest["guest"]) if "guest" in manifest else None
        erased, signatures = manifest.get("erased", []), manifest.get("signatures", [])
        bundle = cls.gather(root, blocks, erased=erased, signatures=signatures, guest=guest)
        oldest = next(iter(bundle.chain.values()))
        if bundle.first > manifest["first"] and "parent" in oldest:
            raise MissingBlocks([oldest["parent"]])
        if bundle.first != manifest["first"]:
            raise BundleError(f"its manifest says that it starts at step {manifest['first']}, not {bundle.first}")
        if bundle.first > bundle.chain[root].get("window", 0):
            raise BundleError(f"it starts at step {bundle.first}, which is inside the model's window")
        if stray := [cid for cid in blocks if cid not in bundle.blocks]:
            raise BundleError(f"nothing links block {stray[0]}")
        return bundle

    def to_bytes(self, *, compressed: bool = False) -> bytes:
        """The CARv1 file, packed with zstd if `compressed`."""
        manifest = {"first": self.first, "erased": self.erased, "signatures": self.signatures, "guest": self.guest}
        ((cid, block),) = from_wire([Session({}).call("put_manifest", manifest)]).items()
        car = _car.encode(self.root, cid, [(cid, block), *self.blocks.items()])
        return _zstd.pack(car) if compressed else car
