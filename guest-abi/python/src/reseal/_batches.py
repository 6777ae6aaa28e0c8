"""Groups work into requests to the guest, since a call costs far more than the guest's work on one block."""

from collections.abc import Callable, Iterable, Iterator

from ._types import Cid

# Larger batches are no faster, and take more of the guest's memory and fuel.
BATCH_ITEMS_MAX = 256
BATCH_BYTES_MAX = 256 << 10


def in_batches(cids: Iterable[Cid], bytes_to_send: Callable[[Cid], int]) -> Iterator[list[Cid]]:
    """Splits `cids` into batches, in order. An item that passes the bound on bytes by itself is a batch of one."""
    batch: list[Cid] = []
    batch_bytes = 0
    for cid in cids:
        item_bytes = bytes_to_send(cid)
        is_full = len(batch) == BATCH_ITEMS_MAX or batch_bytes + item_bytes > BATCH_BYTES_MAX
        if batch and is_full:
            yield batch
            batch = []
            batch_bytes = 0
        batch.append(cid)
        batch_bytes += item_bytes
    if batch:
        yield batch
