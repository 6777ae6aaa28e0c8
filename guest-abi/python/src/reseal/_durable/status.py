"""The JSON that `reseal drive` reads and writes."""

from typing import Any, Literal, NotRequired, TypeAlias, TypedDict

Json: TypeAlias = Any
Line: TypeAlias = dict[str, Json]


class OpenCall(TypedDict):
    """A call that has no result yet. `arguments` is JSON text."""

    id: str
    name: str
    arguments: str
    key: str | None
    state: Literal["ready", "queued", "approval", "unknown"]
    provider_id: NotRequired[str]


class RunStatus(TypedDict):
    """What a stored run waits for, as `reseal status --json` prints it. `reason` is the limit that halted it."""

    run: str
    step: int
    root: str
    state: str
    text: str | None
    reason: str | None
    calls: list[OpenCall]
