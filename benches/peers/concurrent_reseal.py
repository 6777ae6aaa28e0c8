"""Reseal: many runs at once in one `reseal drive`, from a client with one thread."""

import json
import os
from collections.abc import Generator
from pathlib import Path
from time import perf_counter

from contender import Measurement, closed_bytes, intervals_ms, report
from run_reseal import Drive, agent_file, drive, expect_results, expect_steps, expect_wal, version_of
from workload import Json, Step, Workload, compact

READ_BYTES_MAX = 1 << 16

# A run yields its next line, and is sent the answer.
Run = Generator[Json, Json, None]


def take_steps(steps: list[Step], marks: list[float]) -> Run:
    for step in steps:
        status = yield {"op": "reply", "message": step.reply()}
        (call,) = status["calls"]
        status = yield {"op": "result", "call": call["id"], "content": step.result, "error": False}
        marks.append(perf_counter())
    expect_steps(status, len(steps))


def advance_all(process: Drive, runs: dict[str, Run], *, with_ids: bool) -> None:
    """Sends each run's next line as soon as its last one is answered, until every run has ended.

    Writing cannot deadlock: a run has at most one unanswered line, and `drive` reads up to 1,024 ahead.
    """

    def send(name: str, line: Json) -> None:
        line["run"] = name
        if with_ids:
            line["id"] = name
        process.requests.write(f"{compact(line)}\n".encode())

    for name, run in runs.items():
        send(name, next(run))
    unfinished = len(runs)
    partial_answer = b""
    while unfinished:
        process.requests.flush()
        received = os.read(process.answers.fileno(), READ_BYTES_MAX)
        if not received:
            raise SystemExit("reseal drive ended early")
        *answers, partial_answer = (partial_answer + received).split(b"\n")
        for status in map(json.loads, answers):
            if "error" in status:
                raise SystemExit(f"reseal drive failed: {status['error']}")
            try:
                send(status["run"], runs[status["run"]].send(status))
            except StopIteration:
                unfinished -= 1


def measure(workload: Workload, folder: Path, binary: str, run_count: str, length: str) -> Measurement:
    agent, store = folder / "agent.toml", folder / "store"
    agent.write_text(agent_file(workload), encoding="utf-8")
    names = [f"run-{number}" for number in range(int(run_count))]
    scripts = {name: workload.for_run(name, int(length)) for name in names}
    with drive(binary, store) as process:
        for name in names:
            process.ask("start", name, agent=str(agent))
            process.ask("input", name, text=f"Go, {name}.")
        marks = [perf_counter()]
        runs = {name: take_steps(steps, marks) for name, steps in scripts.items()}
        # A single run is fastest with no id, because `drive` then answers on the thread that reads.
        advance_all(process, runs, with_ids=len(runs) > 1)
    database = store / "store.sqlite"
    disk_bytes = closed_bytes(database)
    expect_wal(database)
    for name, steps in scripts.items():
        expect_results(binary, store, name, [step.result for step in steps])
    return Measurement(version_of(binary), intervals_ms(marks), disk_bytes)


if __name__ == "__main__":
    report(measure)
