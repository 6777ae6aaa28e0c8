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

    def ask(self, op: str, run: str = "bench", **fields: object) -> Json:
        """Returns the run's status, which is printed only once the event is durable."""
        self.requests.write(f"{compact({'op': op, 'run': run, **fields})}\n".encode())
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


def expect_wal(database: Path) -> None:
    # Only the journal mode shows from outside. The store sets synchronous = FULL on every connection.
    with closing(sqlite3.connect(database)) as connection:
        expect("journal_mode", connection.execute("PRAGMA journal_mode").fetchone(), ("wal",))


def version_of(binary: str) -> str:
    return subprocess.check_output([binary, "--version"], text=True).split()[1]


def expect_results(binary: str, store: Path, run: str, results: list[str]) -> None:
    """Has a new process read the run from the store, and checks that it holds these results."""
    log = subprocess.check_output([binary, "--store", store, "log", run, "--json"], text=True)
    expect(f"the results of {run}", [event["text"] for event in json.loads(log) if event["kind"] == "result"], results)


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

    expect_wal(database)
    return Measurement(version_of(binary), intervals_ms(marks), disk_bytes, [one_more_ms])


if __name__ == "__main__":
    report(measure)
