"""Errors, grouped by who must act."""

from collections.abc import Sequence


class ResealError(Exception):
    """Something was refused, and nothing has changed. `kind` is a stable name to match on."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class MissingBlocks(ResealError):
    """Blocks were needed that are not at hand."""

    def __init__(self, cids: Sequence[str]) -> None:
        super().__init__("missing_block", f"missing block {', '.join(cids)}")
        self.cids = list(cids)


class BundleError(ResealError):
    """A bundle is not well formed."""

    def __init__(self, why: str) -> None:
        super().__init__("damaged", f"the bundle is damaged: {why}")


class GuestError(ResealError):
    """The guest broke the ABI or passed a cap. This says nothing about the run."""

    def __init__(self, why: str) -> None:
        super().__init__("guest", f"the guest {why}")


class CapReached(GuestError):
    """A module ran out of fuel, memory or stack. Under another host's caps it might have finished."""


class EngineError(ResealError):
    """The system gave wasmtime no memory. This says nothing about the guest or the run."""

    def __init__(self, cause: str) -> None:
        advice = "free some, or raise the limit of `ulimit -v`"
        super().__init__("engine", f"the system gave wasmtime no memory ({cause}); {advice}")
