"""A run that records its working folder, as the CLI makes it."""

import json
from pathlib import Path

import reseal
from support import answer, call, calling, needs_cli, run_cli

# The tool dies after its write, which leaves its call unknown.
AGENT = """
mode = "auto"
workspace = { folder = "repo", snapshots = true }
model = { provider = "script", script = "replies.jsonl" }

[[tools]]
name = "restock"
description = "Add to the stock."
command = ["sh", "-c", 'echo rolls >> "$0"; kill -9 $$', "STOCK"]
"""


@needs_cli
def test_a_run_with_snapshots_reports_its_unrecorded_changes_and_its_bundle_verifies(tmp_path: Path) -> None:
    stock = tmp_path.resolve() / "repo/stock.txt"
    stock.parent.mkdir()
    stock.write_text("twelve loaves\n")
    (tmp_path / "agent.toml").write_text(AGENT.replace("STOCK", str(stock)))
    replies = [calling(call("restock")), answer("Done.")]
    (tmp_path / "replies.jsonl").write_text("".join(f"{json.dumps(reply)}\n" for reply in replies))
    run_cli(tmp_path, "run", "agent.toml", "Restock.", "--name", "shop", exits=3)

    status = reseal.Client(tmp_path / "store").status("shop")
    assert status["folder"] == str(stock.parent)
    diff = "@@ -1 +1,2 @@\n twelve loaves\n+rolls\n"
    assert status["unrecorded_changes"] == [reseal.FileChange(path="stock.txt", change="changed", diff=diff)]
    assert status.keys() <= reseal.RunStatus.__annotations__.keys()

    run_cli(tmp_path, "resolve", "shop", "2.0", "--result", "Restocked.")
    run_cli(tmp_path, "export", "shop", "-o", "shop.car")
    data = (tmp_path / "shop.car").read_bytes()
    assert reseal.verify(data).problems == []
    steps = {checkpoint["step"]: checkpoint for checkpoint in reseal.Bundle.read(data).chain.values()}
    assert steps[1]["event"]["input"]["workspace"] != steps[3]["event"]["resolve"]["workspace"]
    assert steps[4]["workspace"] == steps[3]["event"]["resolve"]["workspace"]

    assert not reseal.verify(data.replace(b"twelve loaves", b"eleven loaves")).intact
