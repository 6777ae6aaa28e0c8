"""The FastAPI example, served by uvicorn."""

import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from mock_model import Answer, call

SERVICE = Path(__file__).resolve().parents[3] / "examples/durable/fastapi/service.py"
CONVERSATIONS = 200
MEMORY_MAX = 300_000_000
# What a release build of `reseal` maps of files. A debug build maps twice as much, since its code is not optimised.
RELEASE_MAPPED_BYTES = 26_000_000
# Only a test that has already failed waits this long.
PATIENCE_SECONDS = 300


@contextmanager
def serving():
    """Gives the service's process and a client of it. The process is killed at the end, as in a crash."""
    with socket.create_server(("127.0.0.1", 0), backlog=CONVERSATIONS) as listener:
        options = ["--app-dir", SERVICE.parent, "--fd", str(listener.fileno()), "--log-level", "warning"]
        command = [sys.executable, "-m", "uvicorn", "service:app", *options]
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        with (
            subprocess.Popen(command, pass_fds=[listener.fileno()]) as process,
            httpx.Client(base_url=url, limits=limits, timeout=PATIENCE_SECONDS) as client,
        ):
            try:
                yield process, client
            finally:
                process.kill()


def children_of(pid):
    return [child for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()]


def peak_memory(pid):
    """The sum of the peak resident sizes of a process and its descendants, in bytes."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    peak, mapped = (int(status[key].split()[0]) * 1024 for key in ("VmHWM", "RssFile"))
    debug_code = max(0, mapped - RELEASE_MAPPED_BYTES) if status["Name"].strip() == "reseal" else 0
    return peak - debug_code + sum(map(peak_memory, children_of(pid)))


def pay_the_supplier(question):
    (supplier,) = question.inputs
    return Answer(question.results[0]) if question.results else Answer(calls=[call("pay", supplier=supplier, cents=5)])


def order(client, name):
    return client.put(f"/orders/{name}", params={"prompt": name})


def test_the_service_has_fewer_than_forty_lines():
    assert len(SERVICE.read_text().splitlines()) < 40


@pytest.mark.skipif(sys.platform != "linux", reason="it reads memory from /proc")
@pytest.mark.skipif("RESEAL_TEST_CACHE" not in os.environ, reason="check.sh must compile the guest, which takes memory")
def test_it_holds_200_conversations_at_once_in_300_mb(model, cli):
    names = [f"order-{number}" for number in range(CONVERSATIONS)]
    everyone = threading.Barrier(CONVERSATIONS, timeout=PATIENCE_SECONDS)

    def answer_once_all_have_asked(question):
        everyone.wait()
        return pay_the_supplier(question)

    def converse(name):
        waiting = order(client, name).raise_for_status().json()
        assert waiting["state"] == "approval"
        client.post(f"/orders/{name}/calls/{waiting['calls'][0]['id']}/approval").raise_for_status()
        return order(client, name).raise_for_status().json()

    model.script = answer_once_all_have_asked
    with serving() as (process, client), ThreadPoolExecutor(CONVERSATIONS) as users:
        statuses = list(users.map(converse, names))
        memory = peak_memory(process.pid)

    print(f"The service and `reseal drive` together peaked at {memory / 1e6:.0f} MB.")
    assert [(status["state"], status["text"]) for status in statuses] == [("finished", f"paid {n} 5") for n in names]
    assert sorted(Path("payments.txt").read_text().splitlines()) == sorted(f"{name} 5" for name in names)
    assert len(model.questions) == 2 * CONVERSATIONS
    assert cli("verify", names[-1])["ok"]
    assert memory < MEMORY_MAX


def test_an_order_outlives_its_service_and_mistakes_are_refused(model):
    model.script = pay_the_supplier
    with serving() as (_, client):
        assert order(client, "baker").json()["state"] == "approval"

    with serving() as (_, client):
        assert client.post("/orders/butcher/calls/2.0/approval").status_code == 404
        changed = client.put("/orders/baker", params={"prompt": "butcher"})
        assert (changed.status_code, changed.json()["kind"]) == (409, "diverged")
        client.post("/orders/baker/calls/2.0/approval").raise_for_status()
        assert [order(client, "baker").json()["text"] for _ in range(2)] == ["paid baker 5"] * 2
    assert Path("payments.txt").read_text() == "baker 5\n"
