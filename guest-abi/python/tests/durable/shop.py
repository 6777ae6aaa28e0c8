"""What these tests share: two steps, a small agent that uses the adapter API, and ways to watch processes."""

import fcntl
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import reseal
from reseal import adapter
from reseal._durable import child

RUN = "order-17"
# Only a test that has already failed waits this long.
PATIENCE_SECONDS = 60


def note(file, line):
    with open(file, "a") as notes:
        notes.write(f"{line}\n")


def notes(file):
    return Path(file).read_text().splitlines() if os.path.exists(file) else []


def payments():
    return [int(line) for line in notes("payments.txt")]


@reseal.step
def pay(cents: int) -> str:
    note("payments.txt", cents)
    return f"paid {cents}"


@reseal.step(name="pay")
async def pay_async(cents: int) -> str:
    note("payments.txt", cents)
    return f"paid {cents}"


@reseal.step(effect="read")
def stock() -> int:
    note("counts.txt", "counted")
    return 12


class Model:
    """Asks for the stock, then for a payment, and then answers. Every reply has a fresh id, as a provider's has."""

    def __init__(self):
        self.asked = 0

    def ask(self, messages, **options):
        session = adapter.current()
        last = messages[-1]
        user_text = last["content"] if last["role"] == "user" else None
        with session.request(adapter.Request(messages, {"model": "m"}, input=user_text, **options)) as exchange:
            if not exchange.is_live:
                return exchange.value
            reply = self._reply_to(messages)
            calls = [adapter.ReplyCall(it["id"], it["name"], json.dumps(it["arguments"])) for it in reply["calls"]]
            exchange.seal(adapter.Reply(reply, text=reply["content"], calls=calls, usage=adapter.Usage(10, 5)))
            return reply

    def _reply_to(self, messages):
        self.asked += 1
        script = [{"name": "stock", "arguments": {}}, {"name": "pay", "arguments": {"cents": 500}}]
        results = [message["content"] for message in messages if message["role"] == "tool"]
        calls = [{"id": uuid.uuid4().hex, **call} for call in script[len(results) :][:1]]
        content = None if calls else f"Done: {results[-1]}"
        return {"id": uuid.uuid4().hex, "role": "assistant", "content": content, "calls": calls}


def run_tool(call, **options):
    tool = {"stock": stock, "pay": pay}[call["name"]]

    def run(edited):
        return tool(**(call["arguments"] if edited is None else edited))

    try:
        result = adapter.current().call(
            call["name"], call["arguments"], run, provider_id=call["id"], function=tool, **options
        )
    except reseal.Denied as denied:
        result = denied.message
    return {"role": "tool", "content": result}


def agent(model, prompt="Pay the baker.", messages=None):
    """Runs to the model's answer. `messages` is the conversation so far, and is extended."""
    messages = [] if messages is None else messages
    messages.append({"role": "user", "content": prompt})
    while True:
        reply = model.ask(messages)
        messages.append(reply)
        if not reply["calls"]:
            return reply["content"]
        messages.extend([run_tool(call) for call in reply["calls"]])


def cli(*arguments, exits=(0, 3, 4)):
    """By default it also accepts the exit statuses of a run that is waiting or has halted."""
    command = [os.environ["RESEAL_BIN"], "--json", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode in exits, done
    return json.loads(done.stdout)


def state(run=RUN):
    return reseal.Client().status(run)["state"]


@contextmanager
def program(source):
    """Runs `source` as a process in its own group, with this module's names. Its input and output are pipes."""
    Path("program.py").write_text(f"from {__name__} import *\n{textwrap.dedent(source)}")
    paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [sys.executable, "-u", "program.py"]
    with subprocess.Popen(command, env=environment, text=True, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def output_of(source):
    """The lines that a program prints. It must succeed, and have nothing to complain of."""
    with program(source) as process:
        output, errors = process.communicate(timeout=PATIENCE_SECONDS)
    assert (process.returncode, errors) == (0, "")
    return output.splitlines()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "the condition never became true"
        time.sleep(0.005)


def drive_pid():
    """The `reseal drive` that this process has started for the default store."""
    return child._children[child.Target.of(None)]._process.pid


def has_ended(pid):
    """An orphan stays a zombie where nothing reaps it, as in some containers."""
    try:
        os.kill(pid, 0)
        return sys.platform == "linux" and Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (ProcessLookupError, FileNotFoundError):
        return True


def kill_drive():
    pid = drive_pid()
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: has_ended(pid))


def lock_the_run():
    """Takes the lock of the store's only run, as a person's decision does. Closing the result releases it."""
    (path,) = Path(".reseal/locks").glob("?" * 32)
    lock = path.open("a")
    fcntl.flock(lock, fcntl.LOCK_EX)
    return lock
