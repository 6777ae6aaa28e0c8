"""A client of what release 2 added to `reseal drive` and to the commands. It is never edited: see README.md.

RESEAL_BIN is the path of the command.
"""

import base64
import json
import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

Json = Any

RESEAL = os.path.abspath(os.environ["RESEAL_BIN"])
# A user's own RESEAL_STORE or RESEAL_MODE must not reach these runs.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("RESEAL_")}

TILL_ROOT = "bafyr4igxdv3ywmx6im4gn4orhtav4rmeqgrpxglxshla4iguj2b3pzbmta"
ORDER_ROOT = "bafyr4ifb2yrrzxwscvpupeelsoq6kr6srlikvl7pcd5czykvgyphbmwczy"

GIF = b"GIF89a shelf"
TILL = {
    "prompt": "You look after the shop.",
    "tools": [{"name": "pay", "description": "Pay the baker.", "effect": "write", "parameters": {"type": "object"}}],
    "output_schema": {"type": "object", "required": ["total"]},
    "price": {"input": 2_000_000, "output": 10_000_000, "cache_read": 200_000},
}
USAGE = {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 800}}
PAYING = {"tool_calls": [{"id": "c1", "function": {"name": "pay", "arguments": '{"cents":500}'}}]}
SCRIPTED = """
model = { provider = "script", script = "replies.jsonl" }
workspace = { folder = "repo", snapshots = true }
tools = [{ name = "pay", command = ["sh", "-c", "echo paid >ledger.txt; echo receipt 19"] }]
"""


def has(value: Json, /, **expected: Json) -> None:
    """Checks some of an object's keys. A later release may add others."""
    assert {key: value[key] for key in expected} == expected, value


def command(line: str, exits: int = 0, stdin: str = "") -> Json:
    words = [RESEAL, *shlex.split(line), "--json"]
    done = subprocess.run(words, env=ENVIRONMENT, input=stdin, capture_output=True, text=True)
    assert done.returncode == exits, done
    return json.loads(done.stdout)


def shell(script: str) -> None:
    done = subprocess.run(script, shell=True, capture_output=True)
    assert done.returncode == 0, done


class Drive:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin and process.stdout
        self.lines, self.answers = process.stdin, process.stdout

    def write(self, **line: Json) -> None:
        print(json.dumps(line), file=self.lines, flush=True)

    def read(self) -> Json:
        return json.loads(self.answers.readline())

    def ok(self, op: str, **keys: Json) -> Json:
        self.write(op=op, **keys)
        answer = self.read()
        assert "error" not in answer, answer
        return answer

    def refuses(self, kind: str, op: str, **keys: Json) -> None:
        self.write(op=op, **keys)
        has(self.read()["error"], kind=kind)


@contextmanager
def driving() -> Iterator[Drive]:
    pipe = subprocess.PIPE
    with subprocess.Popen([RESEAL, "drive"], env=ENVIRONMENT, stdin=pipe, stdout=pipe, text=True) as process:
        yield Drive(process)
    assert process.returncode == 0


def claim_a_write(drive: Drive) -> None:
    has(drive.ok("start", run="till", spec=TILL, id=[1]), id=[1], state="idle", last_error=None)
    drive.refuses("event", "input", run="till", attachments=[{"data": base64.b64encode(b"Not an image.").decode()}])
    shelf = {"data": base64.b64encode(GIF).decode(), "name": "shelf.gif"}
    drive.ok("input", run="till", text="Pay the baker.", attachments=[shelf])
    has(drive.ok("failure", run="till", reason="The model is down."), step=1, last_error="The model is down.")
    status = drive.ok("reply", run="till", message=PAYING, usage=USAGE)
    has(status["calls"][0], id="2.0", state="approval", provider_id="c1")
    has(status["usage"], input=1000, output=10, cache_read=800, cache_write=0, cost=0.00066, unmetered=0)
    assert datetime.fromisoformat(status["updated"]).tzinfo

    statement = drive.ok("approve", run="till", statement=True)["statement"]
    assert command("approve till --statement")["statement"] == statement
    assert statement.endswith('call 2.0\ndecision approve\ntool pay\narguments {"cents":500}\n')
    has(command("approve till --by Ada --comment Invoiced. --key ada")["calls"][0], unclaimed=True)
    has(drive.ok("status", run="till")["calls"][0], state="unknown", unclaimed=True)
    has(drive.ok("claim", run="till", call="2.0")["calls"][0], state="ready")
    drive.refuses("out_of_turn", "claim", run="till")

    drive.ok("result", run="till", call="2.0", content="paid", attachments=["shelf.gif"])
    has(drive.ok("reply", run="till", message={"content": "Five hundred."}), state="model")
    status = drive.ok("reply", run="till", message={"content": '{"total":500}'})
    has(status, state="finished", root=TILL_ROOT)
    drive.refuses("stale", "input", run="till", text="More.", root=command("status till@1")["root"])
    drive.ok("export", run="till", file="till.car", audit=True)


def move_many_runs(drive: Drive) -> None:
    names = [f"many-{number}" for number in range(3)]
    for name in names:
        drive.write(op="start", run=name, spec={"prompt": "Be brief."}, id=[name, 0])
        drive.write(op="input", run=name, text="Hello.", id=[name, 1])
    answers = [drive.read() for _ in range(2 * len(names))]
    for name in names:
        assert [answer["id"] for answer in answers if answer["run"] == name] == [[name, 0], [name, 1]]
    page = drive.ok("runs", state="model")
    has(page, unreadable=[], next=None)
    assert sorted(status["run"] for status in page["runs"]) == names


def own_the_loop(drive: Drive) -> None:
    request = {"messages": [{"role": "user", "content": "Pay."}], "fields": {"model": "m"}}
    payment = {"name": "pay", "arguments": {"cents": 500}, "provider_id": "c1"}
    options = {"run": "order", "ask": ["pay"], "effects": {"stock": "read"}}

    def session_op(outcome: str, op: str, **keys: Json) -> Json:
        answer = drive.ok(op, session=session, **keys)
        has(answer, outcome=outcome)
        return answer

    session = drive.ok("open", **options)["session"]
    session_op("abandoned", "abandon", ticket=session_op("live", "request", **request)["ticket"], error="It is down.")
    ticket = session_op("live", "request", **request)["ticket"]
    calls = [{"id": "c1", "name": "pay", "arguments": '{"cents":500}'}]
    usage = {"input": 9, "output": 3}
    session_op("sealed", "seal_reply", ticket=ticket, value={"any": "JSON"}, input="Pay.", calls=calls, usage=usage)
    has(session_op("waiting", "call", **payment)["status"], state="approval")
    session_op("waiting", "close", completed=False)
    drive.ok("approve", run="order", by="Ada", comment="Invoiced.", key="ada")

    session = drive.ok("open", **options)["session"]
    has(session_op("recorded", "request", **request), value={"any": "JSON"})
    live = session_op("live", "call", **payment)
    assert len(live["key"]) == 32
    session_op("sealed", "seal_result", call=live["call"], value="paid")
    session_op("closed", "close", completed=True)
    has(drive.ok("status", run="order"), state="finished", root=ORDER_ROOT)

    for cents, outcome, expected in [
        (500, "recorded", {"value": "paid"}),
        (9, "diverged", {"field": "arguments.cents"}),
    ]:
        opened = drive.ok("open", replay="order")
        has(opened, outcome="opened", ask=["pay"], effects={"stock": "read"})
        session = opened["session"]
        session_op("recorded", "request", **request)
        has(session_op(outcome, "call", **{**payment, "arguments": {"cents": cents}}), **expected)


def read_the_journal() -> None:
    steps = command("log till")
    assert all(datetime.fromisoformat(step["time"]) for step in steps)
    has(steps[1]["attachments"][0], name="shelf.gif", media_type="image/gif", bytes=len(GIF))
    has(steps[1]["incidents"][0], kind="failure", text="The model is down.")
    has(steps[3], kind="approve", by="Ada", comment="Invoiced.")
    assert steps[3]["signature"] and steps[3]["statement"]
    assert [(hit["run"], hit["step"]) for hit in command("search 'five HUNDRED'")] == [("till", 5)]
    assert command("search 'five HUNDRED' --case-sensitive") == []
    assert [status["run"] for status in command("runs --state finished --since 1d")] == ["till", "order"]
    assert [status["run"] for status in command("runs --limit 1")] == ["order"]


def audit_a_bundle() -> None:
    has(command("verify till.car"), ok=True, root=TILL_ROOT, signed=None, approved=None, timestamped=None)
    command("sign till.car --key ada")
    assert command("timestamp till.car --statement")["statement"].startswith(TILL_ROOT + "\n")
    has(command("timestamp till.car --request query.tsq"), file="query.tsq", root=TILL_ROOT)
    certificate = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    extensions = "-addext basicConstraints=CA:false -addext extendedKeyUsage=critical,timeStamping"
    shell(f"{certificate} -subj /CN=ca -keyout ca.key -out ca.pem")
    shell(f"{certificate} -subj /CN=tsa -keyout tsa.key -out tsa.pem -CA ca.pem -CAkey ca.key {extensions}")
    settings = "serial=serial signer_cert=tsa.pem signer_key=tsa.key signer_digest=sha256 digests=sha256"
    Path("tsa.cnf").write_text("\n".join(["[tsa]", *settings.split(), "default_policy=1.2.3.4\n"]))
    shell("openssl ts -reply -config tsa.cnf -section tsa -queryfile query.tsq -out reply.tsr")
    has(command("timestamp till.car --attach reply.tsr"), root=TILL_ROOT)

    command("export till.car --audit --redact Invoiced -o public.car")
    has(command("verify public.car", exits=5), ok=False)
    verdict = command("verify public.car --allow-erased --signers signers --approvers signers --timestamp-ca ca.pem")
    has(verdict, ok=True, root=TILL_ROOT, signed=True, approved=True, timestamped=True)
    has(verdict["approvals"][0], call="2.0", step=3, signers=["ada@example.com"])
    assert verdict["journal"] and verdict["timestamp"] and len(verdict["erased"]) == 1
    has(command("export till --format otlp -o till.otlp"), file="till.otlp")


def keep_files_and_test() -> None:
    Path("repo").mkdir()
    Path("agent.toml").write_text(SCRIPTED)
    Path("replies.jsonl").write_text(f'{json.dumps(PAYING)}\n{{"content": "Paid."}}\n')
    command("run agent.toml --message-file - --attach shelf.gif --name coder", exits=3, stdin="Pay.")
    has(command("approve coder"), state="finished", text="Paid.")
    files = command("log coder")[4]["files"]
    has(files, by="call")
    has(files["changes"][0], path="ledger.txt", change="added")
    has(command("checkout coder files"), files=1, bytes=5, left_out=[], outward_links=[])
    assert Path("files/ledger.txt").read_text() == "paid\n"
    has(command("checkout coder files", exits=1)["error"], kind="exists")

    has(command("test coder --agent agent.toml --answer --junit report.xml")[0], ref="coder", ok=True, error=None)
    assert "<testcase" in Path("report.xml").read_text()
    Path("lazy.toml").write_text(SCRIPTED.replace("replies", "lazy"))
    Path("lazy.jsonl").write_text('{"content": "No."}\n')
    has(command("test coder --agent lazy.toml", exits=5)[0], ok=False, updated=False)

    Path("strict.toml").write_text(f'prompt = "Be strict."\n{SCRIPTED}')
    has(command("amend coder --agent strict.toml"), run="coder", step=6)
    has(command("diff coder till"), equal=False, same_behaviour=False)
    command("erase coder --matching 'receipt 19' --yes --by Ada --reason Asked.")
    has(command("log coder")[-1]["incidents"][0], kind="erasure", by="Ada", comment="Asked.")


def main() -> None:
    Path("shelf.gif").write_bytes(GIF)
    shell("ssh-keygen -q -t ed25519 -N '' -f ada && echo ada@example.com $(cat ada.pub) >signers")
    with driving() as drive:
        claim_a_write(drive)
        move_many_runs(drive)
        own_the_loop(drive)
    read_the_journal()
    audit_a_bundle()
    keep_files_and_test()
    print("The drive client of release 2 passed.")


with tempfile.TemporaryDirectory() as folder, chdir(folder):
    main()
