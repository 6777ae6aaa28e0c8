"""Exports the runs. A file's name is its run's, and then what kind of bundle it is."""

from pathlib import Path

from . import keys
from .command import Reseal
from .runs import NAMES

PLAIN = ["day", "till", "order", "coder"]


def write(reseal: Reseal, secrets: Path, folder: Path) -> None:
    folder.mkdir()
    for run in NAMES:
        reseal.ok(f"export {run} --audit -o {folder}/{run}.audit.car")
    for run in PLAIN:
        reseal.ok(f"export {run} -o {folder}/{run}.car")
    reseal.ok(f"export till --with-guest -o {folder}/till.guest.car.zst")

    signed, timestamped = folder / "day.signed.car", folder / "day.timestamped.car"
    reseal.ok(f"export day --audit -o {signed}")
    reseal.ok(f"sign {signed} --key {secrets / keys.SSH_KEY}")
    timestamped.write_bytes(signed.read_bytes())
    reseal.ok(f"timestamp {timestamped} --request query.tsq")
    reseal.ok(f"timestamp {timestamped} --attach {keys.answer_timestamp_query(secrets, reseal.folder / 'query.tsq')}")
    reseal.ok(f"export {timestamped} --audit --redact 'Mill Lane' -o {folder}/day.redacted.car")
