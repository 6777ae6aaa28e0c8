"""Runs the `reseal` binary on one store."""

import json
import os
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]


class CommandFailed(Exception):
    """`reseal` reported an error, or ended without an answer."""

    def __init__(self, command: str, stdout: str, stderr: str = "") -> None:
        super().__init__(f"`{command}` failed: {stdout.strip()[:600]} {stderr.strip()[:600]}")
        #: The error's kind, if stdout had an error object.
        self.kind: str | None = None
        with suppress(ValueError, KeyError, TypeError):
            self.kind = json.loads(stdout)["error"]["kind"]


@dataclass(frozen=True)
class Reseal:
    binary: Path
    #: A home folder of the tests' own.
    home: Path

    def start(self, store: Path, *arguments: str) -> "subprocess.Popen[str]":
        return subprocess.Popen(
            [self.binary, "--store", store, "--json", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            cwd=self.home,
            env={"HOME": str(self.home), "XDG_CACHE_HOME": os.environ.get("RESEAL_TEST_CACHE", "")},
        )

    def run(self, store: Path, *arguments: str) -> Any:
        """Runs a command, and gives the JSON that it printed."""
        with self.start(store, *arguments) as process:
            stdout, stderr = process.communicate()
        if process.returncode != 0:
            raise CommandFailed(" ".join(arguments), stdout, stderr)
        return json.loads(stdout)


class Drive:
    """A conversation with `reseal drive`. The process starts with the first line, and again if it has ended."""

    def __init__(self, reseal: Reseal, store: Path) -> None:
        self.reseal = reseal
        self.store = store
        self.process: subprocess.Popen[str] | None = None

    def send(self, line: Json) -> Json:
        if self.process is None:
            self.process = self.reseal.start(self.store, "drive")
        assert self.process.stdin is not None
        assert self.process.stdout is not None
        # A process that has ended gives no answer, which is reported below.
        with suppress(BrokenPipeError):
            print(json.dumps(line), file=self.process.stdin, flush=True)
        output = self.process.stdout.readline()
        if not output:
            raise CommandFailed(f"drive: {line['op']}", output, self.close())
        answer: Json = json.loads(output)
        if "error" in answer:
            raise CommandFailed(f"drive: {line['op']}", output)
        return answer

    def kill(self) -> None:
        """Ends the process without letting it close its store."""
        if self.process is not None:
            self.process.kill()
        self.close()

    def close(self) -> str:
        """Ends the input, waits for the process to exit, and gives its stderr."""
        process, self.process = self.process, None
        return "" if process is None else process.communicate()[1]
