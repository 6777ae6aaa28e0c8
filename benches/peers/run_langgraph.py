"""LangGraph on SqliteSaver: a model node and a tool node that append to a list of messages."""

import multiprocessing
import operator
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from time import perf_counter
from typing import Annotated, TypedDict

from contender import Measurement, closed_bytes, connect, expect, expect_durable, intervals_ms, report
from langchain_core.runnables import RunnableConfig
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.errors import GraphRecursionError
from langgraph.graph import START, StateGraph
from workload import Json, Step, Workload

TRIES = 5
# Ten times the default, as each snapshot writes the whole conversation again.
SNAPSHOT_FREQUENCY = 1000


def extend(messages: list[Json], writes: Sequence[list[Json]]) -> list[Json]:
    return [*messages, *chain.from_iterable(writes)]


# Plain dicts and a plain append are faster than MessagesState's objects and its matching of ids.
class Whole(TypedDict):
    messages: Annotated[list[Json], operator.add]


class Delta(TypedDict):
    messages: Annotated[list[Json], DeltaChannel(extend, snapshot_frequency=SNAPSHOT_FREQUENCY)]


def appending(*messages: Json) -> Whole:
    # Wrapped, or DeltaChannel would turn each into a message object, which is slower to save and to load.
    return {"messages": [{"body": message} for message in messages]}


def run(database: Path, channel: str, opening: Whole | None, steps: list[Step], total: int) -> list[float]:
    """Brings the thread to `total` steps. Returns when each of `steps` began, then when the last was durable."""
    marks: list[float] = []

    def model(state: object) -> Whole:
        marks.append(perf_counter())
        return appending(steps[len(marks) - 1].reply())

    def tool(state: object) -> Whole:
        step = steps[len(marks) - 1]
        return appending({"role": "tool", "tool_call_id": step.call_id, "content": step.result})

    builder = StateGraph({"whole": Whole, "delta": Delta}[channel])
    builder.add_node("model", model).add_node("tool", tool)
    builder.add_edge(START, "model").add_edge("model", "tool").add_edge("tool", "model")
    # Stopping at the limit needs no conditional edge, and leaves the thread to resume with no new input.
    config: RunnableConfig = {"configurable": {"thread_id": "bench"}, "recursion_limit": 2 * len(steps)}
    # A resumed thread is allowed two nodes beyond the limit, so its one step ends at an interrupt.
    stop_after = None if opening else ["tool"]
    with closing(connect(database)) as connection:
        graph = builder.compile(checkpointer=SqliteSaver(connection))
        # The default, "async", starts the next node before the last is on disk.
        with suppress(GraphRecursionError):
            graph.invoke(opening, config, durability="sync", interrupt_after=stop_after)
        marks.append(perf_counter())
        expect_durable(connection)
        messages = graph.get_state(config).values["messages"]
    expect("messages after the opening two", len(messages) - 2, 2 * total)
    expect("the last result", messages[-1]["body"]["content"], steps[-1].result)
    return marks


def resume_ms(database: Path, channel: str, step: Step, total: int) -> float:
    start = perf_counter()
    return (run(database, channel, None, [step], total)[-1] - start) * 1e3


def measure(workload: Workload, folder: Path, channel: str) -> Measurement:
    database, count = folder / "langgraph.sqlite", len(workload.steps)
    opening = appending({"role": "system", "content": workload.prompt}, {"role": "user", "content": "Go."})
    marks = run(database, channel, opening, workload.steps, count)
    disk_bytes = closed_bytes(database)
    # Each try gets a new interpreter, and lengthens the thread by a step: a copy could run to gigabytes.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        one_more_ms = [
            pool.submit(resume_ms, database, channel, workload.one_more, count + 1 + at).result() for at in range(TRIES)
        ]
    return Measurement(version("langgraph"), intervals_ms(marks), disk_bytes, one_more_ms)


if __name__ == "__main__":
    report(measure)
