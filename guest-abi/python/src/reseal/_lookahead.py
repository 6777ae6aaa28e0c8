"""Has the guest replay many steps in one call, ahead of a caller that takes the steps one at a time."""

from itertools import groupby

from ._batches import in_batches
from ._chain import Chain, Checkpoint, event_fields
from ._errors import ResealError
from ._guest import Session
from ._types import Cid

# For each kind of event, the fields with a payload that the kernel reads. The guest asks for any other that it needs.
_PAYLOADS_READ = {
    "reply": ("message",),
    "approve": ("arguments",),
    "program_call": ("name", "arguments"),
    "program_end": ("answer",),
}


class BatchFailed(Exception):
    """The guest did not confirm every step of a batch. Only `replay` can say why, and the session is of no more use."""


class Lookahead:
    """Confirms the steps of one chain in batches. Call `confirms` for each step in turn, oldest first."""

    def __init__(self, session: Session, chain: Chain) -> None:
        self._session = session
        self._blocks_to_send = {root: [root, *_payloads_read(checkpoint)] for root, checkpoint in chain.items()}
        self._batches_by_first_root: dict[Cid, list[Cid]] = {}
        self._confirmed: set[Cid] = set()
        for can_be_batched, roots in groupby(chain, lambda root: self._can_be_batched(root, chain)):
            if can_be_batched:
                for batch in in_batches(roots, self._bytes_to_send):
                    self._batches_by_first_root[batch[0]] = batch

    def confirms(self, root: Cid) -> bool:
        """Whether a batch produced `root` again. If it is in no batch, the caller must replay it alone."""
        if batch := self._batches_by_first_root.get(root):
            self._replay(batch)
            self._confirmed = set(batch)
        return root in self._confirmed

    def _can_be_batched(self, root: Cid, chain: Chain) -> bool:
        """Leaves out the steps that are likely to need an absent block, since one of them would fail its batch."""
        needed = self._blocks_to_send[root]
        if parent := chain[root].get("parent"):
            if parent not in chain:
                return False
            # An event that answers a call may read the reply that made the call.
            if turn := chain[parent].get("turn"):
                needed = [*needed, turn["reply"][0]]
        return all(cid in self._session.blocks for cid in needed)

    def _bytes_to_send(self, root: Cid) -> int:
        return sum(len(self._session.blocks[cid]) for cid in self._blocks_to_send[root])

    def _replay(self, batch: list[Cid]) -> None:
        supply = dict.fromkeys(cid for root in batch for cid in self._blocks_to_send[root])
        try:
            count = self._session.call("replay_all", batch, supply=supply)
        except ResealError:
            raise BatchFailed from None
        # The guest is not trusted, and Python takes `True` for 1.
        if type(count) is not int or count != len(batch):
            raise BatchFailed


def _payloads_read(checkpoint: Checkpoint) -> list[Cid]:
    """The payloads of a checkpoint's event that the kernel is known to read."""
    for kind, names in _PAYLOADS_READ.items():
        if fields := event_fields(checkpoint, kind):
            return [fields[name][0] for name in names if name in fields]
    return []
