"""Conversations that Reseal only watched."""

from ..command import Reseal
from ..requests import fetch

NAMES = ["recorded", "proxied", "seen-1"]


def make(reseal: Reseal, upstream: str) -> None:
    # `--snapshots` records the current folder, so the program gets a small one.
    desk = Reseal(reseal.binary, reseal.folder / "desk", reseal.database or str(reseal.folder / ".reseal"))
    desk.folder.mkdir()
    flags = f"--name recorded --upstream {upstream}/v1 --snapshots --ignore-text 'day [0-9]' --ignore-field seed"
    done = desk.run(f"record {flags} -- python3 ../client.py")
    assert done.returncode == 0, done

    with reseal.listening(f"proxy --upstream {upstream}/v1") as url:
        fetch(f"{url}/responses", {"model": "some-model", "input": "Pay."}, {"X-Reseal-Run": "proxied"})
    reseal.ok("import seen.jsonl")
