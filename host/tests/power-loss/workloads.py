"""What the user does while the file system logs. Each workload is a sequence of named phases."""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from user import WRITE_TOOL, User

RELEASE_1_VECTORS = Path(__file__).resolve().parents[3] / "vectors" / "format-1"

#: Where the store is on the disk. A new store must make both folders, and sync the name of each.
STORE = PurePosixPath("bakery/store")

#: Texts that are erased from the store's log, from a pack, and from a run that release 1 stored.
LOGGED_SECRET = "Ada Quill, 12 Mill Lane"
PACKED_SECRET = "Bram Sorrel, 7 Oven Row"
RELEASE_1_SECRET = "Open the shop."


@dataclass(frozen=True)
class Workload:
    name: str
    phases: dict[str, Callable[[User], None]]
    #: A store that is already on the disk, and the root of each of its runs.
    initial_store: Path | None
    initial_roots: dict[str, str]


def letter(heading: str, kilobytes: int) -> str:
    """Numbered lines that each repeat `heading`, so that even one leftover sector of them can be recognised."""
    numbers = random.Random(heading)
    lines: list[str] = []
    while sum(map(len, lines)) < kilobytes * 1024:
        lines.append(f"{heading}: order {numbers.getrandbits(256):x}\n")
    return "".join(lines)


def create(user: User) -> None:
    user.start("orders")


def commit(user: User) -> None:
    user.advance("orders", "input", text="Pay the miller.")
    call = {"function": {"name": WRITE_TOOL, "arguments": '{"cents": 500}'}}
    user.advance("orders", "reply", message={"tool_calls": [call]})
    user.advance("orders", "result", call="2.0", content="Paid.", error=False)
    user.advance("orders", "reply", message={"content": "The miller is paid."})
    # This run's write never gets a result, so it must stay unknown through everything that follows.
    user.start("unpaid")
    user.advance("unpaid", "input", text="Pay the carter.")
    user.advance("unpaid", "reply", message={"tool_calls": [call]})
    user.drive.close()


def pack(user: User) -> None:
    """Stores enough that the log is packed and the WAL is checkpointed during the session, and again at its close."""
    user.converse("orders", letter(PACKED_SECRET, kilobytes=40))
    user.start("bulk")
    for heading, kilobytes in [("Rye", 270), ("Spelt", 270), ("Oats", 80)]:
        user.converse("bulk", letter(heading, kilobytes))
    user.drive.close()


def erase_packed_text(user: User) -> None:
    user.erase("orders", PACKED_SECRET)


def erase_logged_text(user: User) -> None:
    """`drive` keeps the store open, so `erase` cannot rely on SQLite to remove the WAL when it exits."""
    user.converse("orders", letter(LOGGED_SECRET, kilobytes=4))
    user.erase("orders", LOGGED_SECRET)
    user.converse("orders", "Forget that customer.")
    user.drive.close()


def remove_bulk(user: User) -> None:
    user.remove("bulk")


def collect_garbage(user: User) -> None:
    user.run_command("gc")


NEW_STORE = Workload(
    name="new",
    phases={
        "create": create,
        "commit": commit,
        "pack": pack,
        "erase-packed": erase_packed_text,
        "erase-logged": erase_logged_text,
        "rm": remove_bulk,
        "gc": collect_garbage,
    },
    initial_store=None,
    initial_roots={},
)


def migrate(user: User) -> None:
    """Reading leaves the store at schema 1, and the first commit migrates it."""
    user.run_command("runs")
    user.converse("thinker", "And which flour?")
    user.drive.close()


def erase_release_1_text(user: User) -> None:
    user.erase("day", RELEASE_1_SECRET)


def remove_release_1_run(user: User) -> None:
    user.remove("amended")


def release_1_roots() -> dict[str, str]:
    """What release 1 itself printed for `runs`."""
    commands = map(json.loads, (RELEASE_1_VECTORS / "store.jsonl").read_text().splitlines())
    listing = next(command for command in commands if command["command"] == "runs")
    return {status["run"]: status["root"] for status in listing["prints"]}


RELEASE_1_STORE = Workload(
    name="release-1",
    phases={"migrate": migrate, "rm": remove_release_1_run, "gc": collect_garbage},
    initial_store=RELEASE_1_VECTORS / "store",
    initial_roots=release_1_roots(),
)

#: Here `erase` is the first command that writes. So it migrates the store itself, and the text is in a loose block.
RELEASE_1_ERASURE = replace(RELEASE_1_STORE, name="release-1-erase", phases={"erase-loose": erase_release_1_text})

WORKLOADS = [NEW_STORE, RELEASE_1_STORE, RELEASE_1_ERASURE]
