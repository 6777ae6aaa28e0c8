"""Writes a release's stores and bundles, and what its commands say of them.

    write_release.py RESEAL AGENTS OUT POSTGRES_URL

AGENTS is the folder of the last release's agents. The database must be empty, and `pg_dump` must be on the path.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

import wasmtime

RESEAL, AGENTS, OUT = (Path(argument).resolve() for argument in sys.argv[1:4])
POSTGRES = sys.argv[4]
# A store keeps the paths of agent files, so they are written in a folder with a plain name.
WORK = Path("/tmp/shop")
ECHO = """(module (memory (export "memory") 1) (global $length (mut i32) (i32.const 0))
  (func (export "reseal_abi") (result i32) (i32.const 1))
  (func (export "reseal_buffer") (param i32) (result i32) (global.set $length (local.get 0)) (i32.const 1))
  (func (export "reseal_tool") (result i64)
    (loop (br_if 0 (i32.eq (global.get $length) (i32.const 2))))
    (i64.extend_i32_u (i32.add (global.get $length) (i32.const 1)))))"""
USAGE = {"prompt_tokens": 120, "completion_tokens": 30}
COMPLETION = {
    "id": "c1",
    "choices": [{"index": 0, "finish_reason": "stop", "message": {"content": "<think>Hm.</think>Rye."}}],
    "usage": USAGE,
}
Json = Any


def calls(*made: tuple[str, Json]) -> Json:
    listed = [
        {"id": f"c{at}", "function": {"name": it[0], "arguments": json.dumps(it[1])}} for at, it in enumerate(made)
    ]
    return {"role": "assistant", "content": None, "tool_calls": listed, "usage": USAGE}


def says(text: str, **more: Json) -> Json:
    return {"role": "assistant", "content": text, "usage": USAGE, **more}


def paying(cents: int) -> Json:
    return calls(("pay", {"cents": cents}))


SCRIPTS: dict[str, list[Json]] = {
    "day": [
        calls(
            ("memory_patch", {"intents": {"goal": "open, é"}}),
            ("stock", {}),
            ("count", {"to": 90}),
            ("count", {"to": 90}),
        ),
        calls(("tasks", {"add": ["Pay"]}), ("tool_search", {"query": "echo"}), ("count", {"to": 900})),
        calls(("echo", {"word": "rye"}), ("echo", {})),
        says("Done."),
        calls(("tasks", {"update": [{"id": 1, "status": "done", "note": "Soon."}]}), ("recall", {"query": "loaves"})),
        says("x" * 3000),
        calls(("pay", {"cents": "five"}), ("bake", {})),
        says("It was", finish_reason="length"),
        calls(("pay", {"cents": 500}), ("pay", {"cents": 90000}), ("label", {})),
        calls(("label", {})),
        says("Thinking.", finish_reason="pause_turn"),
        says("Paid, maybe."),
        says("Paid."),
        paying(7),
        says("Good night."),
    ],
    "lost": [calls(("wire", {"to": to})) for to in range(3)] + [says("Sent.")],
    "pays": [paying(500), says("Paid 500."), says("Anything else?")],
    "faulty": [calls(("bake", {"loaf": loaf})) for loaf in range(3)] + [says("I cannot bake.")],
    "family": [
        calls(("spawn", {"task": "Count."}), ("wait", {})),
        calls(("spawn", {"task": "Pay.", "persona": "porter"}), ("wait", {})),
        says("All is done."),
    ],
    "family.child": [calls(("stock", {})), says("12.")],
    "family.porter": [paying(40), says("Paid the porter's bill.")],
}
PLAN = """prompts = ["Pay {cents}."]
answer = "Paid {cents}, as ever."

[[steps]]
tool = "pay"
arguments.cents = { number = "{cents}" }
"""
MAKING = """run day.toml 'Open the shop.' --name day
resume day --grant corrections=5
approve day {0} --arguments '{{"cents": 450}}'
deny day --reason 'Too much.' {0}
approve day
approve day
resume day
send day 'Pay again.'
cancel day
send day 'Close the shop.'
run lost.toml Wire --name lost --mode auto
resolve lost --retry
resolve lost --failed Bounced.
resolve lost --result Arrived.
run pays.toml 'Pay the baker.' --name waiting
run pays.toml 'Pay the miller.' --name paid --mode auto
fork paid@2 copy
fork paid amended --agent private.toml --persona porter
run faulty.toml Bake --name halted
run family.toml 'Share the work.' --name family
run private.toml 'Pay 12 Mill Lane.' --name private --mode auto
erase private --matching 'Mill Lane' --yes
run thinker.toml 'Which bread?' --name thinker
import seen.jsonl
scenario enable pay --approve pay
run pays.toml 'Pay 30.' --name routine
gc --keep 1
sign day --key key"""
EXPORTED = "day lost waiting copy amended halted family private routine thinker long full seen-1 proxied"
BUNDLES = {f"{run}.car": run for run in EXPORTED.split()} | {"paid.car.zst": "paid --with-guest"}
GOING_ON = """approve waiting --agent pays.toml
send paid More. --agent pays.toml
send amended More. --agent private.toml
resolve copy --result Found. --agent pays.toml
resolve lost --result Arrived. --agent lost.toml
resume halted --grant corrections=1 --agent faulty.toml
approve family --agent family.toml
send private More. --agent private.toml
send long More. --agent long.toml
resume full --agent long.toml
send day 'Pay 60.' --agent day.toml
fork seen-1 heard --agent pays.toml"""


class Upstream(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(COMPLETION).encode())


def reseal(line: str, folder: Path = WORK, lines: str = "") -> tuple[int, Json]:
    done = subprocess.run(
        [RESEAL, *shlex.split(line), "--json"], cwd=folder, input=lines, capture_output=True, text=True
    )
    assert done.returncode in (0, 3, 4) and '{"error"' not in done.stdout, (line, done)
    return done.returncode, json.loads(done.stdout.splitlines()[-1])


def write_agents(upstream: str) -> None:
    shutil.copytree(AGENTS / "personas", WORK / "personas")
    shop = (AGENTS / "day.toml").read_text()
    for name, replies in SCRIPTS.items():
        (WORK / f"{name}.jsonl").write_text("".join(json.dumps(reply) + "\n" for reply in replies))
        if "." not in name:
            (WORK / f"{name}.toml").write_text(shop.replace("day.jsonl", f"{name}.jsonl"))
    (WORK / "private.toml").write_text("erasable = true\n" + shop.replace("day.jsonl", "pays.jsonl"))
    (WORK / "long.toml").write_text('[model]\nprovider = "script"\nscript = "pays.jsonl"\ncontext_tokens = 4000\n')
    model = f'provider = "openai"\nname = "some-model"\nbase_url = "{upstream}"\nparameters = {{ temperature = 0 }}'
    (WORK / "thinker.toml").write_text(f"[model]\n{model}\n")
    (WORK / "echo.wasm").write_bytes(wasmtime.wat2wasm(ECHO))


def make_runs(upstream: str) -> None:
    messages = [{"role": role, "content": "Hello."} for role in ("system", "user", "narrator", "assistant", "tool")]
    (WORK / "seen.jsonl").write_text(json.dumps({"messages": messages, "tools": []}))
    (WORK / ".reseal/scenarios").mkdir(parents=True, exist_ok=True)
    (WORK / ".reseal/scenarios/pay.toml").write_text(PLAN)
    ops: list[Json] = [{"op": "start", "agent": "long.toml"}, {"op": "input", "text": "One."}]
    ops += [{"op": "reply", "message": {"content": "Yes."}}, {"op": "input", "text": "Two."}, {"op": "overflow"}]
    ops += [{"op": "reply", "message": {"content": text}} for text in ("We counted to one.", "Yes, again.")]
    for run, count in (("long", len(ops)), ("full", 5)):
        # Each has a history of its own, so that `gc` drops the first one's.
        ops[1]["text"] = f"One, says {run}."
        reseal("drive", lines="".join(json.dumps({**op, "run": run}) + "\n" for op in ops[:count]))
    with subprocess.Popen(
        [RESEAL, "proxy", "--listen", "0", "--upstream", upstream], cwd=WORK, stdout=subprocess.PIPE
    ) as proxy:
        assert proxy.stdout
        url = proxy.stdout.readline().decode().strip() + "/chat/completions"
        body = json.dumps({"model": "some-model", "messages": messages[:2]}).encode()
        urllib.request.urlopen(urllib.request.Request(url, body, {"X-Reseal-Run": "proxied"})).read()
        proxy.terminate()
    status: Json = {}
    for line in MAKING.splitlines():
        waiting = [call["id"] for call in status.get("calls", [])] if isinstance(status, dict) else []
        status = reseal(line.format(*waiting))[1]


def agreed(first: Json, second: Json) -> Json:
    """What two runs of a command have in common, with `…` for random keys, names and salts."""
    if isinstance(first, list) and len(first) == len(second):
        return [agreed(*pair) for pair in zip(first, second, strict=True)]
    if isinstance(first, dict):
        return {key: agreed(first[key], second[key]) for key in first}
    return first if first == second else "…"


def answers(commands: list[str], with_store: bool) -> list[tuple[int, Json]]:
    """Runs commands on a copy of what has been written."""
    folder = shutil.copytree(OUT / "agents", Path(tempfile.mkdtemp(dir=WORK)), dirs_exist_ok=True)
    shutil.copytree(OUT / "bundles", folder, dirs_exist_ok=True)
    if with_store:
        shutil.copytree(OUT / "store", folder / ".reseal")
    return [reseal(line, folder) for line in commands]


def write_expected(name: str, commands: list[str], *attempts: list[tuple[int, Json]]) -> None:
    rows = [
        json.dumps({"command": line, "exit": first[0], "prints": agreed(first[1], second[1])}, ensure_ascii=False)
        for line, first, second in zip(commands, *attempts, strict=True)
    ]
    (OUT / f"{name}.jsonl").write_text("\n".join(rows) + "\n")


def flags(words: list[str]) -> dict[str, list[str]]:
    text = subprocess.check_output([RESEAL, *words, "-h"], text=True)
    listed = re.search(r"Commands:\n(.*?)\n\n", text, re.DOTALL)
    found = {" ".join(words): re.findall(r"^ {2,6}((?:-\w, )?--[\w-]+)", text, re.MULTILINE)}
    for command in re.findall(r"^  (\w+)", listed[1] if listed else "", re.MULTILINE):
        found |= flags([*words, command]) if command != "help" else {}
    return found


def main() -> None:
    server = HTTPServer(("127.0.0.1", 0), Upstream)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    upstream = f"http://127.0.0.1:{server.server_port}/v1"
    WORK.mkdir()
    write_agents(upstream)
    shutil.copytree(WORK, OUT / "agents")
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", WORK / "key"], check=True)
    (OUT / "agents/allowed_signers").write_text(f"release {(WORK / 'key.pub').read_text().strip()}\n")

    os.environ["RESEAL_STORE"] = POSTGRES
    make_runs(upstream)
    dump = subprocess.check_output(["pg_dump", "--no-owner", "--no-comments", POSTGRES], text=True)
    (OUT / "postgres.sql").write_text(
        "".join(f"{it}\n" for it in dump.splitlines() if not re.match(r"--|$|\\(un)?restrict", it))
    )
    del os.environ["RESEAL_STORE"]
    shutil.rmtree(WORK / ".reseal")
    make_runs(upstream)
    (OUT / "bundles").mkdir()
    for file, arguments in BUNDLES.items():
        reseal(f"export {arguments} -o {OUT / 'bundles' / file}")
    shutil.copytree(WORK / ".reseal", OUT / "store", ignore=shutil.ignore_patterns("locks"))

    runs = [arguments.split()[0] for arguments in BUNDLES.values()]
    reading = ["runs", "scenario list", "verify day --signers allowed_signers", "replay day --agent day.toml"]
    reading += ["replay thinker --agent thinker.toml", "show day --definition", "show day --memory", "diff paid copy"]
    reading += [f"{command} {run}" for run in runs for command in ("verify", "replay --engine native", "log")]
    reading += [f"show {run} --context" for run in ("day", "family", "long", "private", "seen-1")]
    moving = GOING_ON.splitlines() + [f"verify {run}" for run in runs]
    write_expected("store", reading + moving, answers(reading + moving, True), answers(reading + moving, True))
    looking = ["runs", "verify day --signers allowed_signers", "log private"]
    in_sqlite = answers(moving, True)
    os.environ["RESEAL_STORE"] = POSTGRES
    in_postgres = answers(looking + moving, True)
    del os.environ["RESEAL_STORE"]
    write_expected("postgres", looking + moving, in_postgres, in_postgres[: len(looking)] + in_sqlite)
    opening = [f"{command} {file}" for file in BUNDLES for command in ("verify --allow-erased", "import")]
    opening += ["verify day.car --signers allowed_signers", "verify paid.car.zst --guest bundled"]
    # A copy has no scenario, and its live child is unknown.
    going_on = [line for line in GOING_ON.splitlines() if line.split()[1] not in ("day", "family")]
    opening += [*going_on, "resolve family --result Paid. --agent family.toml"]
    write_expected("bundles", opening, answers(opening, False), answers(opening, False))
    (OUT / "flags.txt").write_text(
        "".join(f"{command}: {' '.join(named).replace(',', '')}\n" for command, named in flags([]).items())
    )
    shutil.rmtree(WORK)


main()
