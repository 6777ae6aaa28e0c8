"""A client that was written against release 1 of `reseal drive`. It is never edited: see README.md.

RESEAL_BIN is the path of the command.
"""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

RESEAL = os.path.abspath(os.environ["RESEAL_BIN"])
# A user's own RESEAL_STORE or RESEAL_MODE must not reach these runs.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("RESEAL_")}

PAID_ROOT = "bafyr4igkp6ra42rgsruaqce6mi6r2lensm4sb3jrmzuejdclkl3nmjhgfi"
TROUBLE_ROOT = "bafyr4ibdaoyo5wx4lgylj36sryquaawfw7l7gpfeqjwx7oqnbycpun4ksa"

CLERK = """
name = "clerk"
prompt = "You look after the shop."
check = ["true"]

[model]
context_tokens = 100000

[limits]
model_calls_per_episode = 3

[[tools]]
name = "stock"
description = "Count the loaves."
effect = "read"

[[tools]]
name = "pay"
description = "Pay the baker."
parameters = { type = "object", required = ["cents"] }
"""

SCRIPTED = """
model = { provider = "script", script = "replies.jsonl" }
limits = { model_calls_per_episode = 1 }
tools = [{ name = "pay", command = ["echo", "receipt 19"] }]
"""


class Refused(Exception):
    """An error's kind is stable. Its message is for people, and may change."""

    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(error["message"])
        self.kind = error["kind"]


class Drive:
    """One `reseal drive` process, which gives one line out for each line in."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        assert process.stdin is not None
        assert process.stdout is not None
        self.requests = process.stdin
        self.answers = process.stdout

    def write(self, line: str) -> None:
        self.requests.write(line + "\n")
        self.requests.flush()

    def read(self) -> dict[str, Any]:
        answer: dict[str, Any] = json.loads(self.answers.readline())
        # The key alone marks a refusal, so no other answer may ever have it, even as null.
        if "error" in answer:
            raise Refused(answer["error"])
        return answer

    def send(self, op: str, run: str = "monday", **keys: Any) -> dict[str, Any]:
        self.write(json.dumps({"op": op, "run": run, **keys}))
        return self.read()


@contextmanager
def driving(folder: Path) -> Iterator[Drive]:
    pipe = subprocess.PIPE
    command = [RESEAL, "drive"]
    with subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, stdin=pipe, stdout=pipe, encoding="utf-8") as process:
        drive = Drive(process)
        yield drive
        drive.requests.close()
        assert drive.answers.read() == "", "a line came out that answers no request"
    assert process.returncode == 0


@contextmanager
def refused(kind: str) -> Iterator[None]:
    try:
        yield
    except Refused as error:
        assert error.kind == kind, f"expected {kind}, and got {error.kind}: {error}"
    else:
        raise AssertionError(f"expected {kind}, and nothing was refused")


def assert_has(actual: dict[str, Any], **expected: Any) -> None:
    """Compares only the given keys, since a later release may add others."""
    for key, value in expected.items():
        assert actual[key] == value, f"expected {key} to be {value!r} in {actual}"


def run_command(folder: Path, *arguments: str, exits: int = 0) -> Any:
    """Runs a command with --json, checks its exit status, and returns the one value that it printed."""
    command = [RESEAL, *arguments, "--json"]
    done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, stdin=subprocess.DEVNULL, capture_output=True)
    assert done.returncode == exits, done
    return json.loads(done.stdout)


def calling(tool: str, arguments: str) -> dict[str, Any]:
    call = {"id": "a", "type": "function", "function": {"name": tool, "arguments": arguments}}
    return {"role": "assistant", "tool_calls": [call]}


def saying(text: str) -> dict[str, Any]:
    return {"role": "assistant", "content": text}


def pay_the_baker(folder: Path) -> None:
    """Takes one episode through a read, an approval, a restart during the write, and a halt."""
    with driving(folder) as drive:
        status = drive.send("start", agent="agent.toml", mode="task")
        assert_has(status, run="monday", step=0, state="idle", text=None, reason=None, calls=[])

        assert_has(drive.send("input", text="Pay the baker."), step=1, state="model")
        context = drive.send("context")
        assert_has(context["messages"][-1], role="user", content="Pay the baker.")
        assert "pay" in [tool["function"]["name"] for tool in context["tools"]]

        drive.send("reply", message=calling("memory_patch", '{"intents": {"goal": "pay"}}'))
        usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
        status = drive.send("reply", message=calling("stock", "{}"), finish_reason="tool_calls", usage=usage)
        assert_has(status["calls"][0], id="3.0", name="stock", arguments="{}", state="ready")
        with refused("stale"):
            drive.send("result", call="3.0", content="12 loaves", step=2)
        drive.send("result", call="3.0", content="12 loaves", error=False, step=3)

        assert_has(drive.send("reply", message=calling("pay", '{"cents": 500}')), state="approval")
        with refused("arguments"):
            drive.send("approve", call="5.0", arguments="{}")
        write = drive.send("approve", call="5.0", arguments='{"cents":450}')["calls"][0]
        assert_has(write, state="ready", arguments='{"cents":450}')

    # A new process cannot know whether the write ran, so it is not offered again until a person says so.
    with driving(folder) as drive:
        assert_has(drive.send("status"), state="unknown")
        retried = drive.send("resolve", call="5.0", retry=True)["calls"][0]
        assert_has(retried, state="ready", key=write["key"])

        status = drive.send("result", call="5.0", content="receipt 17")
        assert_has(status, state="halted", reason="model_calls_per_episode")
        assert_has(drive.send("grant", limit="model_calls_per_episode", amount=1), state="model")

        assert_has(drive.send("reply", message=saying("Paid."), finish_reason="stop"), state="check")
        status = drive.send("check", passed=True, content="It adds up.")
        assert_has(status, state="finished", text="Paid.", step=11, root=PAID_ROOT)


def meet_trouble(folder: Path) -> None:
    """Continues the run through a failing tool, a full context, a denial and a lost write."""
    with driving(folder) as drive:
        drive.send("input", text="Count again.")
        for _ in range(2):
            read = drive.send("reply", message=calling("stock", "{}"))["calls"][0]
            status = drive.send("result", call=read["id"], content="The shelf is stuck.", error=True)
        assert_has(status, state="halted", reason="repeated_failure")
        assert_has(drive.send("resume"), state="model")

        assert_has(drive.send("overflow"), wants_summary=True)
        drive.send("reply", message=saying("The baker is paid, and the shelf is stuck."))
        assert_has(drive.send("cancel"), state="idle")

        drive.send("input", text="Pay twice more.")
        drive.send("reply", message=calling("pay", '{"cents": 1}'))
        assert_has(drive.send("deny", reason="Too little."), state="model")
        drive.send("reply", message=calling("pay", '{"cents": 200}'))

        # Between lines a person may decide from another process. The write was then not released by this one.
        run_command(folder, "approve", "monday")
        assert_has(drive.send("status"), state="unknown")
        assert_has(drive.send("resolve", result="receipt 18"), state="model")
        assert_has(drive.send("cancel"), root=TROUBLE_ROOT)


def send_lines_ahead(folder: Path) -> None:
    """Answers carry no request id, so a client that writes ahead relies on their order, refusals included."""
    with driving(folder) as drive:
        drive.write('{"op": "start", "run": "tuesday", "agent": "agent.toml"}')
        drive.write("this is not JSON")
        drive.write('{"op": "status", "run": "monday"}')
        drive.write('{"op": "status", "run": "never"}')
        drive.write('{"op": "input", "run": "tuesday", "text": "Hello."}')

        assert_has(drive.read(), run="tuesday", step=0)
        with refused("request"):
            drive.read()
        assert_has(drive.read(), run="monday", root=TROUBLE_ROOT)
        with refused("not_found"):
            drive.read()
        assert_has(drive.read(), run="tuesday", step=1)


def meet_refusals(folder: Path) -> None:
    with driving(folder) as drive:
        with refused("name_taken"):
            drive.send("start", agent="agent.toml")
        with refused("name"):
            drive.send("start", run="no spaces", agent="agent.toml")
        with refused("request"):
            drive.send("input")
        with refused("out_of_turn"):
            drive.send("reply", message=saying("Nobody asked."))
        assert_has(drive.send("status"), root=TROUBLE_ROOT)


def use_other_commands(folder: Path) -> None:
    assert_has(run_command(folder, "status", "monday"), state="idle", root=TROUBLE_ROOT)
    assert sorted(status["run"] for status in run_command(folder, "runs")) == ["monday", "tuesday"]
    assert_has(run_command(folder, "log", "monday")[11], step=11, kind="check", root=PAID_ROOT)
    assert run_command(folder, "show", "monday", "--memory") == {"intents": {"goal": "pay"}}
    assert_has(run_command(folder, "status", "never", exits=1)["error"], kind="not_found")

    run_command(folder, "export", "monday@11", "-o", "paid.car")
    verdict = run_command(folder, "verify", "paid.car", "--root", PAID_ROOT)
    assert_has(verdict, ok=True, intact=True, replayed=True, expected=True, signed=None, steps=11)
    assert_has(run_command(folder, "replay", "paid.car"), root=PAID_ROOT, steps=11)

    edited = (folder / "paid.car").read_bytes().replace(b"receipt 17", b"receipt 18")
    (folder / "edited.car").write_bytes(edited)
    assert_has(run_command(folder, "verify", "edited.car", exits=5), ok=False, intact=False)


def read_exit_statuses(folder: Path) -> None:
    """A command that drives a run says by its exit status what the run waits for."""
    (folder / "scripted.toml").write_text(SCRIPTED)
    replies = [calling("pay", "{}"), saying("Paid.")]
    (folder / "replies.jsonl").write_text("".join(json.dumps(reply) + "\n" for reply in replies))

    assert_has(run_command(folder, "run", "scripted.toml", "Pay.", "--name", "friday", exits=3), state="approval")
    assert_has(run_command(folder, "approve", "friday", "2.0", exits=4), state="halted")
    status = run_command(folder, "resume", "friday", "--grant", "model_calls_per_episode=1")
    assert_has(status, state="finished", text="Paid.")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "agent.toml").write_text(CLERK)
        pay_the_baker(folder)
        meet_trouble(folder)
        send_lines_ahead(folder)
        meet_refusals(folder)
        use_other_commands(folder)
        read_exit_statuses(folder)
    print("The drive client of release 1 passed.")


if __name__ == "__main__":
    main()
