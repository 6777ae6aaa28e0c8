"""Runs a program many times, and kills it with SIGKILL at chosen moments.

Importing a framework takes far longer than running an example. So this file is also a server, which loads the framework
once and forks for each execution.

A plain random delay would spend most kills on the slow parts of a run, and on a busy machine it would miss the run
altogether. So a `Kill` is a delay after a **milestone**, which is the program's start, or a line to or from
`reseal drive`. If the program reaches the next milestone first, it is killed there.
"""

import json
import os
import runpy
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NoReturn

import reseal
from reseal._durable.child import Child

WAITING = 3
KILLED = -signal.SIGKILL
# Only a test that has already failed waits this long.
PATIENCE_SECONDS = 120


@dataclass(frozen=True)
class Kill:
    """`kills_drive_too` is what happens when a container is killed. Otherwise `reseal drive` finishes its line."""

    milestone: str
    delay: float
    kills_drive_too: bool = False


@dataclass(frozen=True)
class Execution:
    """`milestones` has the time of each one that the program passed, in order."""

    status: int
    milestones: dict[str, float]
    output: str


class ForkServer:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process

    def run(self, program: Path, folder: Path, kill: Kill | None = None) -> Execution:
        """Returns once the program and its `reseal drive` have both ended."""
        job = {"program": str(program), "folder": str(folder), "kill": kill and asdict(kill)}
        print(json.dumps(job), file=self._process.stdin, flush=True)
        status = int(self._process.stdout.readline())
        trace = [json.loads(line) for line in (folder / "trace.jsonl").read_text().splitlines()]
        for pid in {entry["drive"] for entry in trace} - {None}:
            _wait_for_end(pid)
        milestones = {entry["milestone"]: entry["time"] for entry in trace}
        return Execution(status, milestones, (folder / "output.txt").read_text())


@contextmanager
def fork_server(warm_up: Path, folder: Path) -> Iterator[ForkServer]:
    """The server runs `warm_up` once in `folder`, since frameworks also load much on their first use."""
    folder.mkdir()
    command = [sys.executable, __file__, warm_up]
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        # The warm-up's own output comes first.
        assert "ready\n" in process.stdout
        yield ForkServer(process)


def _wait_for_end(pid: int) -> None:
    """An orphan stays a zombie where nothing reaps it, as in some containers."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    with suppress(ProcessLookupError, FileNotFoundError):
        while sys.platform != "linux" or ") Z " not in Path(f"/proc/{pid}/stat").read_text():
            os.kill(pid, 0)
            assert time.monotonic() < deadline, "`reseal drive` has outlived its parent"
            time.sleep(0.002)


class _Tracer:
    """Notes the milestones of the forked program, and kills it.

    A milestone has a name such as `sending seal_reply 3`. The number counts the requests and calls so far, so the name
    means the same place in the program whether the earlier steps were live or replayed.
    """

    def __init__(self, kill: Kill | None) -> None:
        self._kill = kill
        self._is_armed = False
        self._position = 0
        self._drive_pid: int | None = None
        self._trace = open("trace.jsonl", "w", buffering=1)

    def watch_drive(self) -> None:
        ask = Child.ask

        async def traced_ask(child: Child, line: dict[str, Any]) -> dict[str, Any]:
            self._drive_pid = child._process.pid
            self._position += line["op"] in ("request", "call")
            place = line["op"] if line["op"] == "close" else f"{line['op']} {self._position}"
            self.reach(f"sending {place}")
            answer = await ask(child, line)
            self.reach(f"answered {place}")
            return answer

        Child.ask = traced_ask

    def reach(self, milestone: str) -> None:
        if self._is_armed:
            self._die()
        entry = {"milestone": milestone, "time": time.monotonic(), "drive": self._drive_pid}
        self._trace.write(json.dumps(entry) + "\n")
        if self._kill is not None and milestone == self._kill.milestone:
            self._is_armed = True
            if self._kill.delay == 0:
                self._die()
            threading.Timer(self._kill.delay, self._die).start()

    def _die(self) -> None:
        if self._kill.kills_drive_too and self._drive_pid is not None:
            os.kill(self._drive_pid, signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)


def _execute(program: str, kill: Kill | None) -> NoReturn:
    status = 1
    try:
        signal.alarm(PATIENCE_SECONDS)
        # By default, the timer's thread would wait up to 5 ms for its turn.
        sys.setswitchinterval(0.0002)
        sys.stdout = sys.stderr = open("output.txt", "w", buffering=1)
        tracer = _Tracer(kill)
        tracer.watch_drive()
        tracer.reach("start")
        try:
            runpy.run_path(program, run_name="__main__")
            status = 0
        except reseal.Waiting:
            status = WAITING
        tracer.reach("end")
    except BaseException:
        traceback.print_exc()
        status = 1
    finally:
        os._exit(status)


def _serve(warm_up: str) -> None:
    # On a thread of its own, the warm-up leaves no event loop for the forked programs to inherit.
    warming = threading.Thread(target=runpy.run_path, args=[warm_up])
    warming.start()
    warming.join()
    print("ready", flush=True)
    for line in sys.stdin:
        job = json.loads(line)
        os.chdir(job["folder"])
        pid = os.fork()
        if pid == 0:
            _execute(job["program"], job["kill"] and Kill(**job["kill"]))
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1])
