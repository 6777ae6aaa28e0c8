"""Has the guest check and decode all the blocks of a bundle in a few calls."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from ._batches import in_batches
from ._errors import ResealError
from ._guest import Session, reading_answer
from ._types import Blocks, Cid

# The answer of `inspect` for a block has the answer of each of these ops, under the op's name.
_INSPECTED_OPS = ("links", "checkpoint")


class InspectedSession(Session):
    """A session of the stock guest that has the answers to `links` and `checkpoint` ready for its blocks.

    Only successes are kept. Any other call goes to the guest, so each error arises where it would in a plain session.
    """

    def __init__(self, blocks: Blocks) -> None:
        self._inspections = _inspect_all(blocks)
        super().__init__(blocks)

    def call(self, op: str, argument: object = None, *, supply: Iterable[Cid] = ()) -> Any:
        if op in _INSPECTED_OPS and argument in self._inspections:
            answer = self._inspections[argument][op]
            if answer is not None:
                return answer
        return super().call(op, argument, supply=supply)


def _inspect_all(blocks: Blocks) -> dict[object, dict[str, Any]]:
    """What `inspect` says of each block, by CID. One bad block fails its whole batch, which is then left out."""
    # A batch that reaches a cap ends its session, so this one is used for nothing else.
    session = Session(blocks)
    inspections: dict[object, dict[str, Any]] = {}
    for batch in in_batches(blocks, lambda cid: len(blocks[cid])):
        with suppress(ResealError), reading_answer():
            answers = session.call("inspect", batch, supply=batch)
            inspections |= dict(zip(batch, answers, strict=True))
    return inspections
