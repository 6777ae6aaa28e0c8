"""Durable runs in a PostgreSQL server that these tests start."""

import os
import shutil
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

import reseal
from support import needs_cli

from .shop import RUN, agent, cli, drive_pid, pay, payments

PASSWORD = "open-sesame"
NOBODY = 65534
# Debian keeps the server's programs off the path.
SEARCH_PATH = os.pathsep.join([*map(str, Path("/usr/lib/postgresql").glob("*/bin")), os.environ["PATH"]])

pytestmark = [
    needs_cli,
    pytest.mark.skipif(not shutil.which("initdb", path=SEARCH_PATH), reason="PostgreSQL is not installed"),
]


class Postgres:
    def __init__(self, folder):
        self._folder = folder
        # PostgreSQL refuses to run as root.
        self._user = NOBODY if os.geteuid() == 0 else None
        if self._user:
            os.chown(folder, self._user, -1)
        self.shell(f"echo {PASSWORD} >password; initdb -D data -U reseal -A scram-sha-256 --pwfile password --no-sync")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.url = f"postgres://reseal:{PASSWORD}@127.0.0.1:{self._port}/postgres?sslmode=disable"

    def control(self, action):
        settings = f"-p {self._port} -c listen_addresses=127.0.0.1 -c unix_socket_directories="
        self.shell(f"pg_ctl -D data -l log -m immediate -w -o '{settings}' {action}")

    def shell(self, script):
        environment = {"PATH": SEARCH_PATH, "HOME": self._folder}
        done = subprocess.run(
            script, shell=True, cwd=self._folder, env=environment, user=self._user, capture_output=True
        )
        assert done.returncode == 0, done


@pytest.fixture(scope="module")
def server():
    # Only their owner can enter pytest's folders.
    with tempfile.TemporaryDirectory() as folder:
        postgres = Postgres(folder)
        postgres.control("start")
        try:
            yield postgres
        finally:
            postgres.control("stop")


@pytest.fixture(autouse=True)
def store(server, folder, monkeypatch):
    monkeypatch.setenv("RESEAL_STORE", server.url)
    probe = subprocess.run([os.environ["RESEAL_BIN"], "runs"], capture_output=True, text=True)
    if "--features postgres" in probe.stderr:
        pytest.skip("RESEAL_BIN was built without PostgreSQL")


def test_a_run_is_approved_continued_and_replayed(model):
    with pytest.raises(reseal.Waiting) as waiting, reseal.durable(RUN, ask="pay"):
        agent(model)
    assert PASSWORD not in str(waiting.value)
    assert cli("status", RUN) in reseal.Client().runs()
    cli("approve", RUN)
    for block in (reseal.durable(RUN, ask="pay"), reseal.replaying(RUN)):
        with block:
            assert agent(model) == "Done: paid 500"
    assert (model.asked, payments()) == (3, [500])
    assert cli("verify", reseal.Client().export(RUN, "order.car"))["ok"]
    assert not Path(".reseal").exists()


@pytest.mark.skipif(not os.path.exists("/proc/self/cmdline"), reason="there is no /proc")
def test_the_password_is_not_on_a_command_line_or_in_an_error(server):
    with reseal.durable("secret", store=server.url):
        assert Path(f"/proc/{drive_pid()}/cmdline").read_text().split("\0")[1:] == ["drive", ""]
    with pytest.raises(reseal.DriveError, match="password") as refusal:
        reseal.Client(server.url.replace(PASSWORD, "open-barley")).runs()
    assert "open-barley" not in str(refusal.value)


def test_a_server_that_restarts_during_a_write_gets_its_result(server):
    restart = threading.Timer(1, server.control, ["start"])

    @reseal.step
    def charge():
        server.control("stop")
        restart.start()
        return pay.__wrapped__(1)

    for _execution in range(2):
        with reseal.durable("crash"):
            assert charge() == "paid 1"
    restart.join()
    assert payments() == [1]
