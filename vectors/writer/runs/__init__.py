"""Makes the runs, which together use all that is new since release 1, and are in every state."""

from pathlib import Path

from ..command import Reseal
from . import driven, observed, outside, own_loop, workspace

# The runs that get a bundle. The store also has their children.
NAMES = [*driven.NAMES, *own_loop.NAMES, *workspace.NAMES, *outside.NAMES, *observed.NAMES]


def make_all(reseal: Reseal, upstream: str, key: Path) -> None:
    # This comes first, since its `gc` would drop the history of other runs.
    driven.make_trimmed_run(reseal)
    own_loop.make(reseal, upstream, key)
    workspace.make(reseal, upstream)
    outside.make(reseal, key)
    observed.make(reseal, upstream)
    driven.make_unfinished_runs(reseal)
    # This comes last, since the next process to write would empty the log.
    driven.leave_steps_in_the_log(reseal)
