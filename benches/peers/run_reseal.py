"""Reseal, driven over pipes through `reseal drive`."""

import json
import sqlite3
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from time import perf_counter

from contender import Measurement, closed_bytes, expect, intervals_ms, report
from workload import Json, Step, Workload, compact


class Drive:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        self.requests, self.answers = process.stdin, process.stdout

    def ask(self, op: str, **fields: object) -> Json:
        """Returns the run's status, which is printed only once the event is durable."""
        self.requests.write(f"{compact({'op': op, 'run': 'bench', **fields})}\n".encode())
        self.requests.flush()
        status: Json = json.loads(self.answers.readline() or '{"error": "the process ended"}')
        if "error" in status:
            raise SystemExit(f"reseal drive failed at {op}: {status['error']}")
        return status

    def take(self, step: Step) -> Json:
        (call,) = self.ask("reply", message=step.reply())["calls"]
        return self.ask("result", call=call["id"], content=step.result, error=False)


@contextmanager
def drive(binary: str, store: Path) -> Iterator[Drive]:
    with subprocess.Popen([binary, "--store", store, "drive"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        yield Drive(child)
    expect("the exit status of reseal drive", child.returncode, 0)


def agent_file(workload: Workload) -> str:
    def quoted(text: str) -> str:
        return json.dumps(text, ensure_ascii=False)  # TOML has no surrogate pairs.

    lines = ['name = "bench"', f"prompt = {quoted(workload.prompt)}"]
    lines += ["[limits]", f"model_calls_per_episode = {2 * len(workload.steps) + 1}"]
    for tool in workload.tools:
        lines += ["[[tools]]", f"name = {quoted(tool['name'])}", f"description = {quoted(tool['description'])}"]
        lines += ['effect = "read"', f"parameters = {quoted(compact(tool['parameters']))}"]
    return "\n".join(lines)


def expect_steps(status: Json, steps: int) -> None:
    # Reseal numbers every event, and the input is the first.
    expect("the run's head", (status["step"], status["state"]), (1 + 2 * steps, "model"))


def measure(workload: Workload, folder: Path, binary: str) -> Measurement:
    agent, store = folder / "agent.toml", folder / "store"
    agent.write_text(agent_file(workload), encoding="utf-8")
    with drive(binary, store) as run:
        run.ask("start", agent=str(agent))
        status = run.ask("input", text="Go.")
        marks = [perf_counter()]
        for step in workload.steps:
            status = run.take(step)
            marks.append(perf_counter())
    expect_steps(status, len(workload.steps))
    database = store / "store.sqlite"
    disk_bytes = closed_bytes(database)

    # One try a store: a second would find its blocks already there.
    start = perf_counter()
    with drive(binary, store) as run:
        status = run.take(workload.one_more)
    one_more_ms = (perf_counter() - start) * 1e3
    expect_steps(status, len(workload.steps) + 1)

    # Only the journal mode shows from outside. The store sets synchronous = FULL on every connection.
    with closing(sqlite3.connect(database)) as connection:
        expect("journal_mode", connection.execute("PRAGMA journal_mode").fetchone(), ("wal",))
    version = subprocess.check_output([binary, "--version"], text=True).split()[1]
    return Measurement(version, intervals_ms(marks), disk_bytes, [one_more_ms])


if __name__ == "__main__":
    report(measure)
