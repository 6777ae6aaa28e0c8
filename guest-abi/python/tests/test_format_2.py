"""The bundles that release 2 wrote get the verdicts that its command gave them."""

import json
import shlex

import pytest

import reseal
from support import REPOSITORY

FOLDER = REPOSITORY / "vectors/format-2"
SIGNERS = FOLDER / "agents/allowed_signers"
ROWS = [json.loads(line) for line in (FOLDER / "bundles.jsonl").read_text(encoding="utf-8").splitlines()]
# The package checks no timestamp, so it cannot give the verdict of a command that fails for lack of one.
VERIFYING = [row for row in ROWS if row["command"].startswith("verify ") and row["prints"]["timestamped"] is not False]


def test_every_bundle_has_a_verdict() -> None:
    assert {row["command"].split()[1] for row in VERIFYING} == {path.name for path in (FOLDER / "bundles").iterdir()}


@pytest.mark.parametrize("row", VERIFYING, ids=lambda row: row["command"])
def test_a_released_bundle_gets_the_released_verdict(row) -> None:
    _, file, *flags = shlex.split(row["command"])
    verdict = reseal.verify(
        (FOLDER / "bundles" / file).read_bytes(),
        allow_erased="--allow-erased" in flags,
        signers=SIGNERS if "--signers" in flags else None,
        approvers=SIGNERS if "--approvers" in flags else None,
    )
    keys = ["ok", "root", "steps", "intact", "replayed", "signed", "approved"]
    assert {key: getattr(verdict, key) for key in keys} == {key: row["prints"][key] for key in keys}
