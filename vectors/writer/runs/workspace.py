"""Runs with snapshots of their files."""

import os
from pathlib import Path

from .. import agents
from ..command import MODEL_KEY, Json, Reseal
from ..messages import calls, paying, says

NAMES = ["coder", "forked", "cluttered"]

SMALL_LIMITS = "file_bytes = 100, files = 12, total_bytes = 250"


def make(reseal: Reseal, upstream: str) -> None:
    make_coder(reseal)
    # A fork gets a folder of its own. Once snapshots are off, its files count as not recorded.
    reseal.ok("fork coder forked")
    reseal.ok("amend forked --agent forgetful.toml")
    reseal.ok("send forked More. --agent forgetful.toml")

    clutter(reseal.folder / "attic")
    settings = f'erasable = true\nworkspace = {{ folder = "attic", snapshots = true, {SMALL_LIMITS} }}'
    (reseal.folder / "remote.toml").write_text(agents.remote("openai", f"{upstream}/v1", settings))
    reseal.ok("run remote.toml Tidy. --name cluttered")


def make_coder(reseal: Reseal) -> None:
    """A run in which each kind of event that can link a snapshot does."""
    repo = reseal.folder / "repo"
    (repo / "empty").mkdir()
    (repo / "latest").symlink_to("prices.txt")
    (repo / "bake.sh").write_text("echo Baking.\n")
    (repo / "bake.sh").chmod(0o755)
    # A tree with more than 16 entries has branches.
    for number in range(16):
        (repo / f"order-{number}.txt").write_text("rye\n")

    with reseal.drive() as drive:

        def edit_and_send(op: str, run: str = "coder", **keys: Json) -> Json:
            with (repo / "prices.txt").open("a") as prices:
                prices.write(f"before {op}\n")
            return drive.op(op, run, **keys)

        drive.op("start", "coder", agent="coder.toml")
        edit_and_send("input", text="Fix the prices.")
        edit_and_send("reply", message=paying(1))
        edit_and_send("deny", by="Ada")
        edit_and_send("reply", message=paying(2))
        edit_and_send("approve", by="Ada")
        edit_and_send("result", call="4.0", content="paid")
        edit_and_send("reply", message=paying(3))
        edit_and_send("approve", by="Ada")
        edit_and_send("result", call="7.0", content="paid " * 300)
        edit_and_send("reply", message=paying(4))
        edit_and_send("approve", by="Ada")

    # The released write is unknown to a new process.
    with reseal.drive() as drive:
        edit_and_send("resolve", result="paid", by="Ada")
        status = edit_and_send("reply", message=calls(("spawn", {"task": "Count."}), ("wait", {})))
        drive.op("reply", status["children"][0]["run"], message=says("12."))
        edit_and_send("status")
        edit_and_send("reply", message=says("Fixed."))
        assert edit_and_send("check", passed=True, content="")["state"] == "finished"


def clutter(folder: Path) -> None:
    """Fills a folder with a file for each reason to leave one out."""
    (folder / "boxes").mkdir(parents=True)
    (folder / "large").write_text("x" * 101)
    (folder / "key").write_text(MODEL_KEY)
    (folder / "locked").write_text("Nobody reads this.")
    (folder / "locked").chmod(0)
    os.mkfifo(folder / "pipe")
    for number in range(4):
        (folder / f"sack-{number}").write_text(str(number) * 90)
    for number in range(12):
        (folder / f"boxes/{number}").touch()
