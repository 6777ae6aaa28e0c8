"""Runs the `reseal` command, in an environment that says nothing about this machine or its user."""

import json
import os
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = Any

# Done, waiting for a person, and halted at a limit.
USUAL_EXITS = (0, 3, 4)
# The journal names the system's user for `reseal amend`, and no flag changes that. In this namespace the user is
# `nobody`, even for root, and so a file without read permission is also unreadable.
AS_NOBODY = ["unshare", "--user", "--map-user=65534", "--map-group=65534"]
MODEL_KEY = "not-a-real-key-0123456789-0123456789"
SERVE_TOKEN = "not-a-real-token-0123456789"


class Drive:
    """A running `reseal drive`."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process

    def send(self, line: Json) -> Json:
        assert self.process.stdin and self.process.stdout
        print(json.dumps(line), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def op(self, op: str, run: str, **keys: Json) -> Json:
        """Sends an op that must succeed."""
        answer = self.send({"op": op, "run": run, **keys})
        assert "error" not in answer, (op, run, answer)
        return answer


@dataclass(frozen=True)
class Reseal:
    """The command, in `folder`. Without a `database`, its store is that folder's `.reseal`."""

    binary: Path
    folder: Path
    database: str | None = None

    def environment(self) -> dict[str, str]:
        variables = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder / "home"),
            # The compiled guest is cached there, which saves compiling it for each command.
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
            "OPENAI_API_KEY": MODEL_KEY,
            "RESEAL_SERVE_TOKEN": SERVE_TOKEN,
        }
        return variables | ({"RESEAL_STORE": self.database} if self.database else {})

    def run(self, line: str) -> subprocess.CompletedProcess[str]:
        words = [*AS_NOBODY, str(self.binary), *shlex.split(line)]
        return subprocess.run(words, cwd=self.folder, env=self.environment(), input="", capture_output=True, text=True)

    def ok(self, line: str) -> Json:
        """Runs a command that must not fail, and returns its JSON."""
        done = self.run(f"{line} --json")
        assert done.returncode in USUAL_EXITS, done
        return json.loads(done.stdout)

    def spawn(self, line: str) -> subprocess.Popen[str]:
        words = [*AS_NOBODY, str(self.binary), *shlex.split(line)]
        pipe = subprocess.PIPE
        return subprocess.Popen(words, cwd=self.folder, env=self.environment(), stdin=pipe, stdout=pipe, text=True)

    @contextmanager
    def drive(self) -> Iterator[Drive]:
        with self.spawn("drive") as process:
            yield Drive(process)

    @contextmanager
    def listening(self, line: str) -> Iterator[str]:
        """Runs `serve` or `proxy` on a free port, and yields its URL."""
        with self.spawn(f"{line} --listen 127.0.0.1:0") as process:
            assert process.stdout
            try:
                yield process.stdout.readline().strip()
            finally:
                process.terminate()
