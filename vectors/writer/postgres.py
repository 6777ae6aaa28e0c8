"""A throwaway PostgreSQL cluster."""

import os
import re
import secrets
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# PostgreSQL refuses to run as root.
USER = 65534 if os.geteuid() == 0 else None
# Debian keeps the server's programs off the path.
SEARCH_PATH = os.pathsep.join([*map(str, Path("/usr/lib/postgresql").glob("*/bin")), os.environ["PATH"]])
# Comments name the server's version, and `\restrict` has a random key that older clients do not know.
NOT_FROZEN = re.compile(r"--|$|\\(un)?restrict")


class Cluster:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.password = secrets.token_hex()
        self.databases = 0
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    def run(self, *words: str, text: str = "") -> str:
        variables = {"PATH": SEARCH_PATH, "HOME": self.folder}
        done = subprocess.run(
            words, cwd=self.folder, env=variables, user=USER, input=text, capture_output=True, text=True
        )
        assert done.returncode == 0, done
        return done.stdout

    def url(self, database: str) -> str:
        return f"postgres://reseal:{self.password}@127.0.0.1:{self.port}/{database}?sslmode=disable"

    def create_database(self, dump: str = "") -> str:
        """Returns the URL of a new database, into which `dump` has been loaded."""
        self.databases += 1
        name = f"shop{self.databases}"
        self.run("psql", self.url("postgres"), "-c", f"CREATE DATABASE {name}")
        self.run("psql", self.url(name), "-v", "ON_ERROR_STOP=1", text=dump)
        return self.url(name)

    def dump(self, url: str) -> str:
        lines = self.run("pg_dump", "--no-owner", "--no-comments", url).splitlines()
        return "".join(f"{line}\n" for line in lines if not NOT_FROZEN.match(line))


@contextmanager
def running() -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(folder)
        Path(folder, "password").write_text(cluster.password)
        if USER:
            os.chown(folder, USER, -1)
        cluster.run(*"initdb -D data -U reseal -E UTF8 -A scram-sha-256 --pwfile password --no-sync".split())
        settings = f"-p {cluster.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
        cluster.run("pg_ctl", "-D", "data", "-l", "log", "-w", "-o", settings, "start")
        try:
            yield cluster
        finally:
            cluster.run("pg_ctl", "-D", "data", "-m", "immediate", "-w", "stop")
