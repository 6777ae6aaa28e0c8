"""What the store owes its user at some point in the event log."""

from dataclasses import dataclass, replace

from events import (
    Erasure,
    ErasureAcknowledged,
    ErasureStarted,
    RemovalAcknowledged,
    RemovalStarted,
    StepAcknowledged,
    UserEvent,
)


@dataclass(frozen=True)
class Promises:
    #: Each run that was in the store from the start, with its root then.
    initial_roots: tuple[tuple[str, str], ...]
    steps: tuple[StepAcknowledged, ...] = ()
    #: A run whose removal has begun may be whole or gone.
    run_being_removed: str | None = None
    removed_runs: tuple[str, ...] = ()
    unfinished_erasure: Erasure | None = None
    erasures: tuple[Erasure, ...] = ()

    def after(self, event: UserEvent) -> "Promises":
        match event:
            case StepAcknowledged():
                return replace(self, steps=(*self.steps, event))
            case RemovalStarted(run):
                return replace(self, run_being_removed=run)
            case RemovalAcknowledged(run):
                return replace(self, run_being_removed=None, removed_runs=(*self.removed_runs, run))
            case ErasureStarted(erasure):
                return replace(self, unfinished_erasure=erasure)
            case ErasureAcknowledged(erasure):
                return replace(self, unfinished_erasure=None, erasures=(*self.erasures, erasure))
            case _:
                return self

    def may_lack(self, run: str) -> bool:
        return run == self.run_being_removed or run in self.removed_runs
