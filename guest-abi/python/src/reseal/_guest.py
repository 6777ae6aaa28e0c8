"""The guest's ABI, in its JSON form. Nothing that a guest returns is taken on trust."""

import base64
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from typing import Any

from ._errors import EngineError, GuestError, MissingBlocks, ResealError
from ._sandbox import Instance, Module
from ._types import Blocks, Cid, Payload

_JSON_FORMAT = 1


class Guest(Module):
    """A compiled guest, and the caps that it runs under."""

    _entry, _entry_signature = "reseal_call", "i32->i64"

    @staticmethod
    @cache
    def stock() -> "Guest":
        """The guest inside this package, compiled once for the process."""
        return Guest(files(__package__).joinpath("guest.wasm").read_bytes())


@contextmanager
def reading_answer() -> Iterator[None]:
    """Blames the guest for an answer that lacks the shape which the ABI promises."""
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise GuestError(f"gave an answer that the ABI does not allow ({error!r})") from None


def to_wire(cid: Cid, block: bytes) -> dict[str, str]:
    return {"cid": cid, "bytes": base64.b64encode(block).decode()}


def from_wire(blocks: Iterable[Mapping[str, str]]) -> Blocks:
    with reading_answer():
        return {str(block["cid"]): base64.b64decode(block["bytes"], validate=True) for block in blocks}


class Session:
    """One instance of a guest, which is given the blocks that it asks for from `blocks`.

    After a `GuestError` its state is in doubt, so it takes no more calls.
    """

    def __init__(self, blocks: Blocks, guest: Guest | None = None) -> None:
        self.blocks = blocks
        self._instance = Instance(guest or Guest.stock())
        self._failed = False
        # A guest may keep a block and work on it in a later call, so the allowance never shrinks.
        self._largest_op_bytes = 0

    def call(self, op: str, argument: object = None, *, supply: Iterable[Cid] = ()) -> Any:
        """Runs one op of the ABI, and returns what its answer holds.

        `supply` names blocks to send unasked, which saves round trips.
        """
        if self._failed:
            raise GuestError("failed earlier in this session; start another")
        try:
            return self._converse(op if argument is None else {op: argument}, list(supply))
        except (GuestError, EngineError):
            self._failed = True
            raise

    def put(self, content: bytes, salt: bytes | None = None) -> Payload:
        """Adds a payload to the blocks."""
        encoded = {"content": base64.b64encode(content).decode(), "salt": salt and base64.b64encode(salt).decode()}
        answer = self.call("put", encoded)
        with reading_answer():
            payload = Payload(*answer)
            self.blocks[payload.cid] = (salt or b"") + content
        return payload

    def _converse(self, op: object, wanted: list[Cid]) -> Any:
        sent: set[Cid] = set()
        op_bytes = 0
        while True:
            if missing := [cid for cid in wanted if cid not in self.blocks]:
                raise MissingBlocks(missing)
            sent.update(wanted)
            request = json.dumps({"op": op, "blocks": [to_wire(cid, self.blocks[cid]) for cid in wanted]}).encode()
            op_bytes += len(request)
            self._largest_op_bytes = max(self._largest_op_bytes, op_bytes)
            encoded = self._instance.exchange(request, _JSON_FORMAT, given_bytes=self._largest_op_bytes)
            with reading_answer():
                response = json.loads(encoded)
                if "error" in response:
                    raise ResealError(str(response["error"]["kind"]), str(response["error"]["message"]))
                if "ok" in response:
                    (answer,) = [None] if response["ok"] == "done" else response["ok"].values()
                    return answer
                wanted = [cid for cid in dict.fromkeys(map(str, response["need"])) if cid not in sent]
            if not wanted:
                raise GuestError("keeps asking for blocks that it was given")
