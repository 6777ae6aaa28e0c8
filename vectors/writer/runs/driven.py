"""Runs that `reseal drive` moves, which can stop in any state."""

from ..command import Reseal
from ..messages import USAGE, calls, paying, says, unnamed_attachment

NAMES = ["long", "idle", "failed", "counting", "checking", "family", "unclaimed", "logged"]


def make_trimmed_run(reseal: Reseal) -> None:
    """A run that was compacted in an episode with an attachment, and whose history was then dropped."""
    with reseal.drive() as drive:
        drive.op("start", "long", agent="long.toml")
        drive.op("input", "long", text="One.")
        drive.op("reply", "long", message=says("Yes."))
        drive.op("input", "long", text="Two.", attachments=[unnamed_attachment("shelf.png")])
        drive.op("overflow", "long")
        drive.op("reply", "long", message=says("We counted to one."))
        drive.op("reply", "long", message=says("Yes, again."))
    reseal.ok("gc --keep 1")


def make_unfinished_runs(reseal: Reseal) -> None:
    with reseal.drive() as drive:
        drive.op("start", "idle", spec={"prompt": "Be brief.", "output_schema": {"type": "object"}})

        drive.op("start", "failed", agent="talks.toml")
        drive.op("input", "failed", text="Hello?")
        drive.op("failure", "failed", reason="The model is down.")

        for run, agent, reply in [
            ("counting", "counts.toml", calls(("stock", {}))),
            ("checking", "checked.toml", says("Done.")),
            ("family", "family.toml", calls(("spawn", {"task": "Count."}), ("wait", {}))),
            ("unclaimed", "pays.toml", paying(500)),
        ]:
            drive.op("start", run, agent=agent)
            drive.op("input", run, text="Begin.")
            drive.op("reply", run, message=reply, usage=USAGE)
    reseal.ok("approve unclaimed --by Ada")


def leave_steps_in_the_log(reseal: Reseal) -> None:
    """Kills a process whose steps are only in the table `log` of a SQLite store, as a crash would."""
    with reseal.drive() as drive:
        drive.op("start", "logged", agent="pays.toml")
        # This record takes several slots.
        drive.op("input", "logged", text=" ".join(f"Order {number}." for number in range(400)))
        drive.op("reply", "logged", message=paying(500), usage=USAGE)
        drive.process.kill()
