"""The scripted conversation that every contender records."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

Json = dict[str, Any]


def compact(value: Json) -> str:
    return json.dumps(value, separators=(",", ":"))


@dataclass(frozen=True)
class Step:
    """Two durable events: the model's reply with one call, then that call's result."""

    call_id: str
    tool: str
    arguments: str
    result: str

    def reply(self) -> Json:
        function = {"name": self.tool, "arguments": self.arguments}
        call = {"id": self.call_id, "type": "function", "function": function}
        return {"role": "assistant", "content": None, "tool_calls": [call]}

    def for_run(self, run: str) -> Self:
        """This step with the run's name in both payloads, so that no two runs can share their storage."""
        arguments = compact({**json.loads(self.arguments), "run": run})
        return replace(self, arguments=arguments, result=f"{run} {self.result}")


@dataclass(frozen=True)
class Workload:
    prompt: str
    tools: list[Json]
    steps: list[Step]
    one_more: Step

    @classmethod
    def read(cls, path: Path) -> Self:
        data = json.loads(path.read_bytes())
        steps = [Step(call_id=f"call_{at}", **step) for at, step in enumerate(data["steps"])]
        if len(steps) < 2:
            raise SystemExit(f"{path} needs at least two steps: one to time, and one for a new process")
        return cls(data["prompt"], data["tools"], steps[:-1], steps[-1])

    def for_run(self, run: str, length: int) -> list[Step]:
        """The first `length` steps, with payloads that no other run has."""
        if length > len(self.steps):
            raise SystemExit(f"the workload has {len(self.steps)} steps, and this benchmark needs {length}")
        return [step.for_run(run) for step in self.steps[:length]]

    def payload_bytes(self) -> int:
        return sum(len(compact(step.reply()).encode()) + len(step.result.encode()) for step in self.steps)
